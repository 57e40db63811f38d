package setup

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// manifest describes an App to GitHub. It has no hook_attributes, and so no webhook.
type manifest struct {
	Name        string            `json:"name"`
	URL         string            `json:"url"`
	RedirectURL string            `json:"redirect_url"`
	Public      bool              `json:"public"`
	Permissions map[string]string `json:"default_permissions"`
}

//go:embed manifest.html
var manifestHTML string

// A manifestFlow sends a browser to GitHub with a manifest, and takes the answer that it comes back with.
type manifestFlow struct {
	manifest manifest
	action   string // GitHub's page for a new App
	port     int
	browse   func(address string, port int)
}

// run accepts one answer and then closes the port. convert gets the answer's code, and says where the browser goes next.
// The page's address holds the state, so that nobody can read that who has not been given the address.
func (f manifestFlow) run(ctx context.Context, convert func(code string) (next string, _ error)) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", f.port))
	if err != nil {
		return fmt.Errorf("cannot open the page that makes the App: %w. Choose another --port", err)
	}
	state, origin := rand.Text(), "http://"+listener.Addr().String()
	f.manifest.RedirectURL = origin + "/created"
	encoded, _ := json.Marshal(f.manifest) // it has only strings
	page := template.Must(template.New("").Parse(manifestHTML))

	var answered atomic.Bool
	result, routes := make(chan error, 1), http.NewServeMux()
	routes.HandleFunc("GET /"+state, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "strict-origin")
		_ = page.Execute(w, map[string]string{"Name": f.manifest.Name, "Action": f.action + "?state=" + state, "Manifest": string(encoded)})
	})
	routes.HandleFunc("GET /created", func(w http.ResponseWriter, r *http.Request) {
		code := r.FormValue("code")
		if subtle.ConstantTimeCompare([]byte(r.FormValue("state")), []byte(state)) != 1 || code == "" || answered.Swap(true) {
			http.Error(w, "This is not the answer that runnerctl setup is waiting for.", http.StatusForbidden)
			return
		}
		next, err := convert(code)
		if result <- err; err != nil {
			http.Error(w, "runnerctl setup has failed. Its terminal says why.", http.StatusBadGateway)
			return
		}
		http.Redirect(w, r, next, http.StatusSeeOther)
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // It ends with Shutdown.
	defer func() {
		// Shutdown lets the redirect out, but would also wait for a connection that a browser has opened in advance.
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(grace)
		_ = server.Close()
	}()

	f.browse(origin+"/"+state, listener.Addr().(*net.TCPAddr).Port)
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		if answered.Swap(true) {
			return <-result
		}
		return context.Cause(ctx)
	}
}
