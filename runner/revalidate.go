package runner

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// generationBytes bounds the cache at twice this size.
	generationBytes = 16 << 20
	// generationAge drops what is no longer asked for, such as the runs of machines that have ended.
	generationAge = time.Hour
)

// revalidator makes each repeated GET conditional, since a 304 costs no
// quota. Unlike an HTTP cache it never answers without asking: GitHub lets
// its lists be cached for a minute, which is too old to end a machine on.
type revalidator struct {
	next http.RoundTripper

	mu         sync.Mutex
	young, old map[string]*storedReply
	youngBytes int
	youngSince time.Time
}

type storedReply struct {
	etag string
	link string
	body []byte
}

func (r *revalidator) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return r.next.RoundTrip(req)
	}
	key := req.URL.String()
	stored := r.load(key)
	if stored != nil {
		req = req.Clone(req.Context())
		req.Header.Set("If-None-Match", stored.etag)
	}
	resp, err := r.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	switch {
	case resp.StatusCode == http.StatusNotModified && stored != nil:
		resp.StatusCode, resp.Status = http.StatusOK, "200 OK"
		resp.Header.Set("Link", stored.link)
	case resp.StatusCode == http.StatusOK && resp.Header.Get("ETag") != "":
		stored = &storedReply{etag: resp.Header.Get("ETag"), link: resp.Header.Get("Link")}
		stored.body, err = io.ReadAll(resp.Body)
	default:
		return resp, nil
	}
	resp.Body.Close()
	if err != nil {
		return nil, err
	}
	r.store(key, stored)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(stored.body)), int64(len(stored.body))
	return resp, nil
}

func (r *revalidator) load(key string) *storedReply {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stored := r.young[key]; stored != nil {
		return stored
	}
	return r.old[key]
}

func (r *revalidator) store(key string, stored *storedReply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.young == nil || r.youngBytes > generationBytes || time.Since(r.youngSince) > generationAge {
		r.old, r.young, r.youngBytes, r.youngSince = r.young, map[string]*storedReply{}, 0, time.Now()
	}
	if replaced := r.young[key]; replaced != nil {
		r.youngBytes -= len(replaced.body)
	}
	r.young[key] = stored
	r.youngBytes += len(stored.body)
}
