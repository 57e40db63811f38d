package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger/store"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
)

func inBucket(t *testing.T, b *s3.Bucket) store.Store {
	t.Helper()
	s, err := store.NewS3(t.Context(), b.Config(), s3.Name, "team/ml")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func eachStore(t *testing.T, test func(*testing.T, store.Store)) {
	t.Run("folder", func(t *testing.T) { test(t, store.Folder{Path: filepath.Join(t.TempDir(), "new")}) })
	t.Run("S3 in another region", func(t *testing.T) {
		b := s3.New(s3.Options{Region: "eu-west-1", PageSize: 2})
		server := httptest.NewServer(b)
		defer server.Close()
		cfg := b.Config()
		cfg.BaseEndpoint, cfg.HTTPClient = &server.URL, nil
		s, err := store.NewS3(t.Context(), cfg, s3.Name, "team/ml")
		if err != nil {
			t.Fatal(err)
		}
		test(t, s)
	})
}

func TestOfManyWritersOfOneKeyExactlyOneWins(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		var wins, winner atomic.Int64
		var writers sync.WaitGroup
		for i := range int64(16) {
			writers.Go(func() {
				if err := s.Create(t.Context(), "log/a.json", fmt.Append(nil, i)); err == nil {
					wins.Add(1)
					winner.Store(i)
				} else if !errors.Is(err, store.ErrExists) {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if data, err := s.Read(t.Context(), "log/a.json"); wins.Load() != 1 || string(data) != fmt.Sprint(winner.Load()) {
			t.Errorf("%d won, among them %d, and the object is %q, %v", wins.Load(), winner.Load(), data, err)
		}
		if _, err := s.Read(t.Context(), "log/b.json"); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("a missing object gives %v", err)
		}
	})
}

func TestAListHoldsTheKeysBetweenItsBoundsAndNoHiddenFile(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		for _, key := range []string{"days/1", "log/1/a", "log/2/a", "log/2/b", "log/2/.DS_Store", "log/3/a", "log/3/b", "log/4/a", "logs/2"} {
			if err := s.Create(t.Context(), key, []byte("{}")); err != nil {
				t.Fatal(err)
			}
		}
		want := []string{"log/2/b", "log/3/a", "log/3/b"}
		if got, err := s.List(t.Context(), "log/", "log/2/a", "log/3/~"); !slices.Equal(got, want) {
			t.Errorf("got %v, %v, want %v", got, err, want)
		}
		if got, err := s.List(t.Context(), "log/", "", ""); len(got) != 6 {
			t.Errorf("without bounds: %v, %v", got, err)
		}
		if got, err := s.List(t.Context(), "notices/", "", ""); len(got) != 0 || err != nil {
			t.Errorf("an empty folder gives %v, %v", got, err)
		}
	})
}

func TestAWriteGetsOverARaceAThrottleAndALostReply(t *testing.T) {
	for fault, want := range map[s3.Fault]error{{Status: 409, Times: 1}: nil, {Status: 503, Times: 2}: nil, {LoseReply: true, Times: 1}: store.ErrExists} {
		synctest.Test(t, func(t *testing.T) {
			b := s3.New(s3.Options{})
			b.Inject(s3.Put, fault)
			if err := inBucket(t, b).Create(t.Context(), "a", []byte("1")); !errors.Is(err, want) || string(b.Objects()["team/ml/a"]) != "1" {
				t.Errorf("%+v: %v, and the bucket holds %q", fault, err, b.Objects())
			}
		})
	}
}

func TestAFailureNamesTheLedgerAndTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		says := func(err error, want string) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), "the ledger s3://acme-ledger/team/ml: "+want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		b := s3.New(s3.Options{})
		s := inBucket(t, b)
		b.Inject(s3.Any, s3.Fault{Status: 403})
		says(s.Create(t.Context(), "a", nil), "AWS denied s3:PutObject")
		_, err := s.Read(t.Context(), "a")
		says(err, "AWS denied s3:GetObject")
		_, err = s.List(t.Context(), "log/", "", "")
		says(err, "AWS denied s3:ListBucket")

		b.Mend()
		b.Inject(s3.Any, s3.Fault{Hang: true, Times: 1})
		limited, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		says(s.Create(limited, "a", nil), "S3 did not answer in time")

		b.Delete()
		_, err = s.Read(t.Context(), "a")
		says(err, "there is no bucket acme-ledger")
	})
}

func TestAMissingFolderIsAnErrorOnlyForOneWhoExpectsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	if _, err := (store.Folder{Path: path}).List(t.Context(), "log/", "", ""); err != nil {
		t.Error(err)
	}
	if _, err := (store.Folder{Path: path, MustExist: true}).List(t.Context(), "log/", "", ""); err == nil || !strings.Contains(err.Error(), path+": there is no such folder") {
		t.Errorf("got %v", err)
	}
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := (store.Folder{Path: path}).List(t.Context(), "log/", "", ""); err == nil {
		t.Error("a file passed for an empty ledger")
	}
}
