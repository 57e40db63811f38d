//go:build lab

package guest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
)

const (
	// With the port, Docker's try at TLS reaches the mock and fails at once.
	registryHost     = mockHost + ":80"
	ecrHost          = "123456789012.dkr.ecr.us-east-2.amazonaws.com"
	registryPassword = "r3gistry-pass"
	registryLogin    = "docker login -u ci --password-stdin " + registryHost + " <<<" + registryPassword
)

// serveImages gives the guest a registry that needs a login. It has the image "private", and "hanging", whose layer never comes.
func (m *machine) serveImages() {
	m.secrets = append(m.secrets, registryPassword)
	m.prepare += `
echo '{"bridge": "none", "iptables": false, "insecure-registries": ["` + registryHost + `", "` + ecrHost + `"]}' >/etc/docker/daemon.json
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

// The stand-in answers only the command that the real one would.
const awsCLI = `install /dev/stdin /usr/local/bin/aws <<<'[[ $* == "ecr get-login-password --region us-east-2" ]] && echo ` + registryPassword + `'`

// Without the CLI, the boot installs AWS's real login helper, which asks the mock for a role's keys and then for a login.
func pullFromECR(hasCLI bool) func(*machine) {
	return func(m *machine) {
		m.serveImages()
		m.prepare += "echo " + mockHost + " " + ecrHost + " >>/etc/hosts; echo AWS_ENDPOINT_URL_ECR=" + mockURL + " >>/etc/environment\n"
		if hasCLI {
			m.prepare += awsCLI
		}
		m.github = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			expires := time.Now().Add(6 * time.Hour)
			switch {
			case strings.HasSuffix(r.URL.Path, "/iam/security-credentials/"):
				fmt.Fprint(w, "trainer")
			case strings.HasSuffix(r.URL.Path, "/iam/security-credentials/trainer"):
				fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "ASIALAB", "SecretAccessKey": "lab", "Token": "lab", "Expiration": %q}`, expires.UTC().Format(time.RFC3339))
			case strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".GetAuthorizationToken") && strings.Contains(r.Header.Get("Authorization"), "/us-east-2/ecr/"):
				fmt.Fprintf(w, `{"authorizationData": [{"authorizationToken": %q, "expiresAt": %d, "proxyEndpoint": "https://%s"}]}`,
					base64.StdEncoding.EncodeToString([]byte("AWS:"+registryPassword)), expires.Unix(), ecrHost)
			default:
				http.NotFound(w, r)
			}
		})
		m.config.Pull = ecrHost + "/private"
		// The second command is the runner's own, for a job's container.
		m.queue("docker image inspect " + m.config.Pull + " >/dev/null; docker pull -q " + m.config.Pull)
		m.start()
		if log := m.ends(console.ReasonRunnerExit, m.jobSucceeds().at); len(log.Notes) > 0 {
			m.Errorf("the notes are %q", log.Notes)
		}
	}
}
