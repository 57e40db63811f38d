package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

// longScript compresses to a little over half its length.
func longScript(length int) string {
	var script strings.Builder
	for script.Len() < length {
		script.WriteString("# " + rand.Text() + "\n")
	}
	return script.String()[:length]
}

var bundleAddress = regexp.MustCompile(`BUNDLE_URL='(.*)'\nBUNDLE_SHA256='(.*)'`)

// mustFetchItsBundle does as the machine does, with no credentials.
func mustFetchItsBundle(t *testing.T, m *sandbox.Instance) (url string) {
	t.Helper()
	found := bundleAddress.FindStringSubmatch(sandboxtest.UserData(t, m))
	if found == nil {
		t.Fatal("the user data names no bundle")
	}
	reply, err := http.Get(found[1])
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, err := io.ReadAll(reply.Body); err != nil || fmt.Sprintf("%x", sha256.Sum256(body)) != found[2] {
		t.Errorf("the address gives %s and %.200q: %v", reply.Status, body, err)
	}
	return found[1]
}

func TestAScriptOfOneMiBGoesToTheLedgersBucketInWhateverRegion(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := launchWorld(t), s3.New(s3.Options{Region: "eu-west-1"})
	server := httptest.NewServer(bucket)
	defer server.Close()
	t.Chdir(t.TempDir())
	put(t, "prepare.sh", longScript(1<<20))
	setEnv(t, "AWS_ENDPOINT_URL_S3="+server.URL, "RUNNERCTL_LEDGER="+bucketAddress, "RUNNERCTL_PRE_RUNNER_SCRIPT=./prepare.sh")

	out := invoke(t, exitDone, "start", "--scratch", "--hold-on-failure=1h", "--pull=redis", "--swap=1", "--stall-timeout=1h", "--boot-timeout=20m")
	url := mustFetchItsBundle(t, w.Live()[0])
	mustContain(t, url, "/bundles/", "X-Amz-Expires=1200")
	mustLack(t, out.stdout+out.stderr, "X-Amz-Signature", "no usage figures")
	mustLack(t, invoke(t, exitDone, "report").stderr, "bundles")
}

func TestAScriptThatDoesNotFitLaunchesNothingWithoutABucketThatWorks(t *testing.T) {
	w, bucket := launchWorld(t), newBucket(t)
	setEnv(t, "RUNNERCTL_PRE_RUNNER_SCRIPT="+longScript(8000))
	mustContain(t, invoke(t, exitBadInput, "start").stderr, "--ledger s3://")
	mustContain(t, invoke(t, exitBadInput, "start", "--ledger", t.TempDir()).stderr, "--ledger s3://")

	setEnv(t, "RUNNERCTL_LEDGER="+bucketAddress, "AWS_SESSION_TOKEN=token", "AWS_CREDENTIAL_EXPIRATION="+time.Now().Add(5*time.Minute).Format(time.RFC3339))
	mustContain(t, invoke(t, exitFailed, "start").stderr, "the AWS credentials end in", "--boot-timeout of 10m")
	setEnv(t, "AWS_CREDENTIAL_EXPIRATION=")
	bucket.Inject(s3.Put, s3.Fault{Status: http.StatusForbidden})
	mustContain(t, invoke(t, exitBadInput, "start").stderr, "does not fit in the user data", "s3:PutObject")
	if len(w.Live())+len(w.Runners()) > 0 {
		t.Errorf("%d machines and %d runners are left", len(w.Live()), len(w.Runners()))
	}
}

func TestWhatFitsInTheUserDataIsNotUploaded(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := ledgerWorld(t)
	invoke(t, exitDone, "start", "--scratch", "--hold-on-failure=1h", "--pre-runner-script", "nvidia-smi -pm 1\napt-get install -y ffmpeg")
	mustContain(t, sandboxtest.UserData(t, w.Live()[0]), "class Usage", "ffmpeg")
	for key := range bucket.Objects() {
		mustLack(t, key, "bundles/")
	}
}
