package setup

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const (
	lockKey = "lock"

	// A lock that has not changed for abandonedAfter is a dead run's. No two clocks are compared.
	renewEvery, abandonedAfter = 4 * time.Second, 20 * time.Second
)

var (
	errChanged  = errors.New("another run has changed it")
	errLockLost = errors.New("this run was silent for so long that another has taken the set-up over: run it again once that one has ended")
)

// A store is the bucket of the record and the states. Terraform's own S3 backend cannot check a bucket's owner, and
// its lock outlives a run that is killed. A write succeeds only if the object is as this store last saw it.
type store struct {
	*bucket
	etags       sync.Map // by key; empty for an object that is absent
	stopRenewal func()
}

func newStore(b *bucket) *store { return &store{bucket: b, stopRenewal: func() {}} }

func (s *store) etag(key string) string {
	etag, _ := s.etags.LoadOrStore(key, "")
	return etag.(string)
}

// get returns nil for an object that is absent.
func (s *store) get(ctx context.Context, key string) ([]byte, error) {
	data, etag, err := s.read(ctx, key)
	if err == nil {
		s.etags.Store(key, etag)
	}
	return data, err
}

func (s *store) read(ctx context.Context, key string) (data []byte, etag string, _ error) {
	if !s.exists {
		return nil, "", nil
	}
	out, err := s.api().GetObject(ctx, &s3.GetObjectInput{Bucket: &s.name, ExpectedBucketOwner: &s.owner, Key: &key})
	if awserr.Code(err) == "NoSuchKey" {
		return nil, "", nil
	} else if err != nil {
		return nil, "", failed("read "+s.address(key), err)
	}
	defer out.Body.Close()
	data, err = io.ReadAll(out.Body)
	return data, aws.ToString(out.ETag), failed("read "+s.address(key), err)
}

func (s *store) put(ctx context.Context, key string, data []byte) error {
	write := &s3.PutObjectInput{Bucket: &s.name, ExpectedBucketOwner: &s.owner, Key: &key, Body: bytes.NewReader(data), IfNoneMatch: aws.String("*")}
	if etag := s.etag(key); etag != "" {
		write.IfMatch, write.IfNoneMatch = &etag, nil
	}
	out, err := s.api().PutObject(ctx, write)
	if err == nil {
		s.etags.Store(key, aws.ToString(out.ETag))
		return nil
	}
	if status := awserr.Status(err); status != http.StatusPreconditionFailed && status != http.StatusConflict && status != http.StatusNotFound {
		return failed("write "+s.address(key), err)
	}
	// The other writer may be ourselves, in a try whose reply was lost.
	there, etag, err := s.read(ctx, key)
	if err != nil {
		return err
	}
	if !bytes.Equal(there, data) {
		return fmt.Errorf("cannot write %s: %w", s.address(key), errChanged)
	}
	s.etags.Store(key, etag)
	return nil
}

func (s *store) delete(ctx context.Context, key string) error {
	_, err := s.api().DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.name, ExpectedBucketOwner: &s.owner, Key: &key})
	s.etags.Store(key, "")
	return failed("delete "+s.address(key), err)
}

// lock returns a context that ends, with errLockLost, if another run takes the lock.
func (s *store) lock(ctx context.Context, holder string, progress func(string, ...any)) (_ context.Context, unlock func(), _ error) {
	if err := s.awaitAbandonment(ctx, progress); err != nil {
		return nil, nil, err
	}
	run, renewals := holder+"\n"+rand.Text(), 0
	write := func(ctx context.Context) error { return s.put(ctx, lockKey, fmt.Appendln(nil, run, renewals)) }
	if err := write(ctx); errors.Is(err, errChanged) {
		return nil, nil, errors.New("another run of setup or uninstall has just begun: run this again once it has ended")
	} else if err != nil {
		return nil, nil, err
	}

	// The lock outlasts a signal, since Terraform then takes a while to save its state.
	lasting := context.WithoutCancel(ctx)
	held, lose := context.WithCancelCause(ctx)
	renewing, stop := context.WithCancel(lasting)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for err := error(nil); pace.Pause(renewing, renewEvery) == nil; {
			if err == nil { // a write that failed may have arrived, and only the same text shows that it was ours
				renewals++
			}
			if err = write(lasting); errors.Is(err, errChanged) {
				lose(errLockLost)
				return
			}
		}
	})
	s.stopRenewal = func() { stop(); renewer.Wait() }
	return held, func() {
		s.stopRenewal()
		// A lock that cannot be freed costs the next run a short wait.
		if s.exists && !errors.Is(context.Cause(held), errLockLost) {
			_ = s.put(lasting, lockKey, nil)
		}
		lose(nil)
	}, nil
}

// awaitAbandonment returns once the lock is free, which an empty one is, or its holder has shown no life.
func (s *store) awaitAbandonment(ctx context.Context, progress func(string, ...any)) error {
	first, err := s.get(ctx, lockKey)
	if err != nil || len(first) == 0 {
		return err
	}
	holder, _, _ := strings.Cut(string(first), "\n")
	progress("%s has the set-up locked. Seeing whether that run is alive, which takes up to %s.", holder, abandonedAfter)
	for until := time.Now().Add(abandonedAfter); time.Now().Before(until); {
		if err := pace.Pause(ctx, time.Second); err != nil {
			return err
		}
		switch now, err := s.get(ctx, lockKey); {
		case err != nil, len(now) == 0:
			return err
		case !bytes.Equal(now, first):
			return fmt.Errorf("%s is running setup or uninstall: run this again once that has ended", holder)
		}
	}
	return nil
}

// remove deletes the bucket, lock and all.
func (s *store) remove(ctx context.Context) error {
	s.stopRenewal()
	return s.bucket.remove(ctx)
}
