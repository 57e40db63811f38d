package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger/store"
)

const noticesFolder = "notices/"

type claim struct {
	Schema int       `json:"schema"`
	Event  string    `json:"event"`
	At     time.Time `json:"at"`
	Nonce  string    `json:"nonce"`
}

// Claim reports whether the caller is the first, of all who share the ledger, to name this event.
func (l *Ledger) Claim(ctx context.Context, event string, now time.Time) (first bool, err error) {
	return l.claim(ctx, noticesFolder+"events/"+nameFor(event)+".json", event, now)
}

// Switch records that a lasting condition holds or does not, and reports whether the caller is the first to record that change.
func (l *Ledger) Switch(ctx context.Context, condition string, holds bool, now time.Time) (first bool, err error) {
	// Each change has the next number, and odd ones turn the condition on.
	folder := noticesFolder + "conditions/" + nameFor(condition) + "/"
	keys, err := l.store.List(ctx, folder, "", "")
	if err != nil {
		return false, err
	}
	changes := 0
	for _, key := range keys {
		var n int
		if _, err := fmt.Sscanf(key[len(folder):], "%d.json", &n); err == nil {
			changes = max(changes, n)
		}
	}
	if holds == (changes%2 == 1) {
		return false, nil
	}
	return l.claim(ctx, fmt.Sprintf("%s%d.json", folder, changes+1), condition, now)
}

func nameFor(event string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(event))) }

func (l *Ledger) claim(ctx context.Context, key, event string, now time.Time) (bool, error) {
	ours, err := json.Marshal(claim{Schema, event, now.UTC(), rand.Text()})
	if err != nil {
		return false, err
	}
	err = l.store.Create(ctx, key, ours)
	if !errors.Is(err, store.ErrExists) {
		return err == nil, err
	}
	// It may be our own, if the reply to a first try was lost.
	stored, err := l.store.Read(ctx, key)
	return bytes.Equal(stored, ours), err
}

// Probe tries each permission that a writer needs. All that it leaves is one small object, however often it runs.
func (l *Ledger) Probe(ctx context.Context) error {
	const key = "probe.json"
	if err := l.create(ctx, key, fmt.Appendf(nil, "{\"schema\":%d}\n", Schema)); err != nil {
		return err
	}
	_, err := l.store.Read(ctx, key)
	return err
}
