//go:build lab

package guest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
)

const (
	// With the port, Docker's try at TLS reaches the mock and fails at once.
	registryHost     = mockHost + ":80"
	registryPassword = "r3gistry-pass"
	registryLogin    = "docker login -u ci --password-stdin " + registryHost + " <<<" + registryPassword
)

// serveImages gives the guest a registry that needs a login. It has the image "private", and "hanging", whose layer never comes.
func (m *machine) serveImages() {
	m.secrets = append(m.secrets, registryPassword)
	m.prepare += `
echo '{"bridge": "none", "iptables": false, "insecure-registries": ["` + registryHost + `"]}' >/etc/docker/daemon.json
`
	mux := http.NewServeMux()
	serve := func(path, mediaType, body string) {
		mux.HandleFunc("GET /v2/"+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", mediaType)
			_, _ = io.WriteString(w, body)
		})
	}
	serve("{$}", "application/json", "{}")
	for _, name := range []string{"private", "hanging"} {
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		check(m.TB, archive.WriteHeader(&tar.Header{Name: "file-of-" + name, Mode: 0o644}))
		check(m.TB, archive.Close())
		config := fmt.Sprintf(`{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [%q]}}`, digest(layer.String()))
		const vendor = "application/vnd.docker."
		manifest := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`, vendor+"distribution.manifest.v2+json",
			descriptor(vendor+"container.image.v1+json", config), descriptor(vendor+"image.rootfs.diff.tar.gzip", layer.String()))
		serve(name+"/manifests/{reference}", vendor+"distribution.manifest.v2+json", manifest)
		serve(name+"/blobs/"+digest(config), "application/octet-stream", config)
		if name == "private" {
			serve(name+"/blobs/"+digest(layer.String()), "application/octet-stream", layer.String())
		}
	}
	mux.HandleFunc("GET /v2/hanging/blobs/", func(_ http.ResponseWriter, r *http.Request) {
		m.hear("hanging-pull", "")
		<-r.Context().Done()
	})
	m.registry = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func digest(blob string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(blob))) }

func descriptor(mediaType, blob string) string {
	return fmt.Sprintf(`{"mediaType": %q, "size": %d, "digest": %q}`, mediaType, len(blob), digest(blob))
}
