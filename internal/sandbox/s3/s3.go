// Package s3 simulates one S3 bucket, as far as the ledger and setup's lock use it: PutObject, GetObject and ListObjectsV2,
// in S3's wire format. It follows S3's documentation, and shares no code with what it checks.
//
//	b := s3.New(s3.Options{})                     // the bucket "acme-ledger" in us-east-1
//	server := httptest.NewServer(b)               // on loopback
//	client := &http.Client{Transport: b}          // or in-process, which works under testing/synctest
//	b.Inject(s3.Put, s3.Fault{LoseReply: true, Times: 1})
package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// Name is the bucket's name.
const Name = "acme-ledger"

// Op is an operation, named by the permission that it needs.
type Op string

// The operations.
const (
	Any  Op = ""
	Put  Op = "s3:PutObject"
	Get  Op = "s3:GetObject"
	List Op = "s3:ListBucket"
)

// Options configures a Bucket. The zero value works.
type Options struct {
	Region   string        // us-east-1 unless given
	Latency  time.Duration // of each call
	PageSize int           // 1,000 unless given
}

// Fault is what goes wrong with a call. One field besides Times is set.
type Fault struct {
	Status    int  // 403, 409, 500 or 503
	Hang      bool // no answer comes until the caller gives up
	LoseReply bool // the call takes effect, and the connection drops
	Times     int  // 0 for always
}

type injected struct {
	op Op
	Fault
}

// Bucket is safe for concurrent use.
type Bucket struct {
	opts Options

	mu      sync.Mutex
	objects map[string][]byte // nil once the bucket is deleted
	sorted  []string          // nil while out of date
	faults  []*injected
	calls   map[Op]int
}

// New returns an empty bucket.
func New(opts Options) *Bucket {
	opts.Region, opts.PageSize = cmp.Or(opts.Region, "us-east-1"), cmp.Or(opts.PageSize, 1000)
	return &Bucket{opts: opts, objects: map[string][]byte{}, calls: map[Op]int{}}
}

func (b *Bucket) lock() (unlock func()) {
	b.mu.Lock()
	return b.mu.Unlock
}

// Inject makes calls of one operation, or of Any, go wrong.
func (b *Bucket) Inject(op Op, f Fault) {
	defer b.lock()()
	b.faults = append(b.faults, &injected{op, f})
}

// Mend removes all faults.
func (b *Bucket) Mend() {
	defer b.lock()()
	b.faults = nil
}

// Delete takes the bucket away, with all that is in it.
func (b *Bucket) Delete() {
	defer b.lock()()
	b.objects, b.sorted = nil, nil
}

// Set writes an object as its owner could, over any that is there. Nil data removes it.
func (b *Bucket) Set(key string, data []byte) {
	defer b.lock()()
	if b.objects[key], b.sorted = data, nil; data == nil {
		delete(b.objects, key)
	}
}

// Objects returns what the bucket holds, by key.
func (b *Bucket) Objects() map[string][]byte {
	defer b.lock()()
	return maps.Clone(b.objects)
}

// Calls counts the calls so far of one operation, or of Any.
func (b *Bucket) Calls(op Op) int {
	defer b.lock()()
	return b.calls[op]
}

// ServeHTTP answers on a real connection.
func (b *Bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if b.serve(w, r) != nil {
		panic(http.ErrAbortHandler) // net/http's way to drop a connection
	}
}

// RoundTrip answers on the caller's goroutine, whatever the host.
func (b *Bucket) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if err := b.serve(w, r); err != nil {
		return nil, err
	}
	response := w.Result()
	response.Request = r
	return response, nil
}

func (b *Bucket) serve(w http.ResponseWriter, r *http.Request) error {
	var body bytes.Buffer
	if r.Body != nil {
		defer r.Body.Close()
		if _, err := io.Copy(&body, r.Body); err != nil {
			return err
		}
	}
	if err := sleep(r.Context(), b.opts.Latency); err != nil {
		return err
	}
	c := parse(r, body.Bytes())
	fault := b.strike(c.op)
	if fault.Hang {
		<-r.Context().Done()
		return r.Context().Err()
	}
	answer := b.answer(c, fault.Status)
	if fault.LoseReply {
		return &net.OpError{Op: "read", Net: "tcp", Err: errors.New("connection reset by peer")}
	}
	answer.write(w)
	return nil
}

// strike counts the call, and returns the fault that meets it.
func (b *Bucket) strike(op Op) Fault {
	defer b.lock()()
	b.calls[op]++
	b.calls[Any]++
	i := slices.IndexFunc(b.faults, func(f *injected) bool { return f.op == Any || f.op == op })
	if i < 0 {
		return Fault{}
	}
	f := b.faults[i]
	if f.Times--; f.Times == 0 {
		b.faults = slices.Delete(b.faults, i, i+1)
	}
	return f.Fault
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
