package ledger_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/ledger/store"
)

// fixture is a ledger as the first release wrote it. Never change it: add another for a new format.
const fixture = "testdata/format1"

func TestALedgerOfFormat1StillGivesTheSameSumsWithAndWithoutItsRollUps(t *testing.T) {
	logOnly := t.TempDir()
	if err := os.CopyFS(filepath.Join(logOnly, "log"), os.DirFS(filepath.Join(fixture, "log"))); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{fixture, logOnly} {
		s, err := ledger.New(store.Folder{Path: path}).Summarize(t.Context(), year, year.Until)
		if err != nil || len(s.Skipped) > 0 {
			t.Fatal(err, s.Skipped)
		}
		// Two hours of spot at $0.50, an estimated hour at $1, and six open hours at $2.
		near(t, "the cost", s.Total.Cost.USD, 14)
		near(t, "the estimated part", s.Total.EstimatedUSD, 13)
		near(t, "spot's saving", s.Total.SpotSaved.USD, 1)
		near(t, "the cost of boots", s.Total.Wasted.Boot, 0.025+0.05)
		near(t, "the GPUs' load", *s.Total.GPUPercent(), 75)
		if wait, _ := s.Total.Wait(1); s.Total.Machines != 3 || s.Total.Reclaimed != 1 || wait != 200*time.Second {
			t.Errorf("%s: %+v", path, s.Total)
		}
	}
}

func TestALedgerOfFormat1StillGivesEachOwnerTheSameSum(t *testing.T) {
	s, err := ledger.New(store.Folder{Path: fixture}).Summarize(t.Context(), year, year.Until, ledger.ByWorkflow, ledger.ByRepo, ledger.ByActor, ledger.ByPool, ledger.ByTag("team"))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, by := range s.By {
		for _, row := range s.Rows(by) {
			got = append(got, fmt.Sprintf("%s %s $%.2f", by, row.Key, row.Cost.USD))
		}
	}
	want := []string{
		"workflow (none) $13.00", "workflow Nightly training $1.00", "repo acme/ml $14.00", "actor (none) $13.00", "actor octocat $1.00",
		"pool (none) $12.00", "pool gpu $2.00", "tag:team (none) $14.00",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNoFieldOfFormat1HasBeenRenamedOrDropped(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(fixture, "log", "*", "*.json"))
	if len(paths) == 0 {
		t.Fatal("the fixture is missing")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		strict := json.NewDecoder(bytes.NewReader(data))
		strict.DisallowUnknownFields()
		if err := strict.Decode(new(ledger.Entry)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
