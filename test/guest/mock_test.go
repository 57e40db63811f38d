//go:build lab

package guest

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	mockHost = "10.0.2.100" // as in testdata/image and testdata/runner
	mockURL  = "http://" + mockHost

	sessionToken = "imds-session"
	instanceID   = "i-0123456789abcdef0"
)

// mock is all of one guest's world: instance metadata, the runner's download,
// its jobs, and the lab's way of talking with them.
type mock struct {
	// Set before the guest starts.
	prepare     string // runs as root before the user data, to make the image what a scenario needs
	userData    []byte
	binary      string // the path of runnerctl, for a guest that wants it
	download    http.HandlerFunc
	bundle      []byte // nil where all fits in the user data
	serveBundle func(http.ResponseWriter, *http.Request, []byte)
	registry    http.Handler // of container images
	github      http.Handler // for the real runner; the stand-in needs none

	mu           sync.Mutex
	tags         map[string]time.Time
	spotNotice   bool
	metadataDown bool
	polls        int // times that the guard has come for its deadline
	jobs         []string
	told         map[string][]message
	released     map[string]bool
}

type message struct {
	text string
	at   time.Time
}

func (m *mock) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// tag sets a runnerctl: tag to a time from now, and returns that time as the guest will read it.
func (m *mock) tag(name string, fromNow time.Duration) time.Time {
	at := time.Now().Add(fromNow).Truncate(time.Second)
	m.change(func() { m.tags["runnerctl:"+name] = at })
	return at
}

func (m *mock) queue(job string) { m.change(func() { m.jobs = append(m.jobs, job) }) }

// release lets a job's "await WORD" return.
func (m *mock) release(word string) { m.change(func() { m.released[word] = true }) }

func (m *mock) hear(word, text string) {
	m.change(func() { m.told[word] = append(m.told[word], message{text, time.Now()}) })
}

func (m *mock) heard(word string) (messages []message) {
	m.change(func() { messages = m.told[word] })
	return messages
}

func (m *mock) handler() http.Handler {
	mux := http.NewServeMux()
	answer := func(pattern string, f func(*http.Request) (body string, found bool)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var body string
			var found bool
			m.change(func() { body, found = f(r) })
			if !found {
				w.WriteHeader(http.StatusNotFound)
				return
			}
			_, _ = io.WriteString(w, body)
		})
	}
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		const lifetime = "X-aws-ec2-metadata-token-ttl-seconds"
		if r.Header.Get(lifetime) == "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		w.Header().Set(lifetime, r.Header.Get(lifetime))
		_, _ = io.WriteString(w, sessionToken)
	})
	answer("GET /latest/meta-data/tags/instance/{key}", func(r *http.Request) (string, bool) {
		if r.PathValue("key") == "runnerctl:deadline" {
			m.polls++
		}
		at, found := m.tags[r.PathValue("key")]
		return at.UTC().Format(time.RFC3339), found
	})
	answer("GET /latest/meta-data/spot/instance-action", func(*http.Request) (string, bool) {
		return fmt.Sprintf(`{"action": "terminate", "time": %q}`, time.Now().Add(2*time.Minute).UTC().Format(time.RFC3339)), m.spotNotice
	})
	answer("GET /latest/meta-data/instance-id", func(*http.Request) (string, bool) { return instanceID, true })
	answer("GET /latest/meta-data/placement/region", func(*http.Request) (string, bool) { return "us-east-2", true })
	answer("GET /lab/prepare", func(*http.Request) (string, bool) { return m.prepare + "\n", true })
	answer("GET /lab/user-data", func(*http.Request) (string, bool) { return string(m.userData), true })
	answer("GET /lab/time", func(*http.Request) (string, bool) {
		return fmt.Sprintf("%.3f", float64(time.Now().UnixMilli())/1000), true
	})
	answer("GET /await/{word}", func(r *http.Request) (string, bool) { return "", m.released[r.PathValue("word")] })
	answer("GET /job", func(*http.Request) (job string, _ bool) {
		if len(m.jobs) > 0 {
			job, m.jobs = m.jobs[0], m.jobs[1:]
		}
		return job, true
	})
	mux.HandleFunc("POST /tell/{word}", func(_ http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		m.hear(r.PathValue("word"), string(text))
	})
	mux.HandleFunc("GET /download/", func(w http.ResponseWriter, r *http.Request) {
		m.hear("download", r.RequestURI)
		m.download(w, r)
	})
	mux.HandleFunc("GET /lab/runnerctl", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, m.binary) })
	mux.HandleFunc("GET /bundle", func(w http.ResponseWriter, r *http.Request) {
		m.hear("bundle", r.URL.RawQuery)
		m.serveBundle(w, r, m.bundle)
	})
	if m.registry != nil {
		mux.Handle("/v2/", m.registry)
	}
	if m.github != nil {
		mux.Handle("/", m.github)
	}
	return m.guardMetadata(mux)
}

// guardMetadata makes the metadata service IMDSv2 only, and breakable.
func (m *mock) guardMetadata(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", next)
	mux.HandleFunc("/latest/meta-data/", func(w http.ResponseWriter, r *http.Request) {
		var down bool
		m.change(func() { down = m.metadataDown })
		switch {
		case down:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Header.Get("X-aws-ec2-metadata-token") != sessionToken:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
	return mux
}
