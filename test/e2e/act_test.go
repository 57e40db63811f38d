//go:build lab && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// workflowToken is a job's own GITHUB_TOKEN, which cannot manage runners.
const workflowToken = "ghs_theworkflowsown"

// host is the machine that jobs run on. Its tool cache lasts from run to run.
type host struct {
	source     string // runnerctl, as Actions would fetch it
	repository string // the user's, which has none of runnerctl's code
	cache      string // act's: workspaces, RUNNER_TEMP and the tool cache
	goEnv      []string
}

func newHost(t *testing.T) host {
	t.Helper()
	// A t.TempDir is too long a path for the sockets of the Terraform engine.
	cache, err := os.MkdirTemp("/tmp", "act-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(cache) })
	h := host{source: t.TempDir(), repository: t.TempDir(), cache: cache, goEnv: []string{"GOPROXY=off", "GOTOOLCHAIN=local"}}
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		h.goEnv = append(h.goEnv, name+"="+strings.TrimSpace(run(t, "go", "env", name)))
	}

	for name := range strings.SplitSeq(run(t, "git", "-C", lab.Root(), "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if info, err := os.Stat(filepath.Join(lab.Root(), name)); err == nil && info.Mode().IsRegular() {
			copyFromTree(t, name, h.source)
		}
	}
	copyFromTree(t, "examples/train.py", h.repository)
	run(t, "git", "init", h.repository)
	run(t, "git", "-C", h.repository, "-c", "user.name=lab", "-c", "user.email=lab@example.test", "-c", "commit.gpgSign=false",
		"commit", "--allow-empty", "--message", "act wants a commit")
	return h
}

func copyFromTree(t *testing.T, name, to string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(lab.Root(), name))
	check(t, err)
	check(t, os.MkdirAll(filepath.Dir(filepath.Join(to, name)), 0o755))
	check(t, os.WriteFile(filepath.Join(to, name), text, 0o644))
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

// workflow is a workflow file, and its run in the sandbox.
type workflow struct {
	*scene
	host  host
	file  string
	run   *sandbox.Run
	label string // the one that act runs self-hosted jobs for
	store string // stands for the Actions cache
}

// workflow adds a run with no jobs yet. The file's path is from the top of the repository.
func (h host) workflow(s *scene, file string) workflow {
	s.github.AddToken(workflowToken, sandbox.Grants{sandbox.Administration: sandbox.NoAccess})
	run := s.github.AddRun(sandbox.RunSpec{Workflow: filepath.Base(file)})
	return workflow{s, h, filepath.Join(lab.Root(), file), run, fmt.Sprint("gpu-", run.ID), s.t.TempDir()}
}

// withJob is for a workflow with one hosted job.
func (w workflow) withJob(name string) workflow {
	w.run.AddJob(sandbox.JobSpec{Name: name})
	return w
}

// withGPUJobs is for a workflow with the usual three.
func (w workflow) withGPUJobs() workflow {
	w.run.AddJob(sandbox.JobSpec{Name: "start"})
	w.run.AddJob(sandbox.JobSpec{Name: gpuJob, Needs: []string{"start"}, Labels: []string{w.label}})
	w.run.AddJob(sandbox.JobSpec{Name: "stop", Needs: []string{"start", gpuJob}, Always: true})
	return w
}

const gpuJob = "train"

var usesLine = regexp.MustCompile(`\buses: *([\w.-]+/[\w.-]+)[\w./-]*@(\S+)`)

// localActions keeps act from fetching anything.
func (w workflow) localActions() (args []string) {
	w.t.Helper()
	text := contents(w.file)
	steps := usesLine.FindAllStringSubmatch(text, -1)
	if len(steps) == 0 || len(steps) != strings.Count(text, "uses:") {
		w.t.Fatalf("%s: cannot tell which actions it uses", w.file)
	}
	for _, step := range steps {
		repo, ref, dir := step[1], step[2], w.host.source
		if !strings.HasSuffix(repo, "/runnerctl") {
			dir = testdata("actions", repo)
		}
		if _, err := os.Stat(dir); err != nil {
			w.t.Fatalf("%s uses %s, which has no stand-in: %v", w.file, repo, err)
		}
		args = append(args, "--local-repository", repo+"@"+ref+"="+dir)
	}
	return args
}

func testdata(parts ...string) string {
	return filepath.Join(append([]string{lab.Root(), "test", "e2e", "testdata"}, parts...)...)
}

// attempt is act at work on the run's latest attempt.
type attempt struct {
	workflow
	act    *command
	detach func()

	mu       sync.Mutex
	followed int    // the events that the sandbox has been told of
	failure  string // the current job's annotation
}

func (w workflow) begin(extra ...string) *attempt {
	w.t.Helper()
	first := w.run.Jobs()[0]
	first.Start(nil)

	args := []string{
		"workflow_dispatch", "--json", "--workflows", w.file, "--action-cache-path", w.host.cache, "--no-skip-checkout",
		"--platform", "ubuntu-latest=-self-hosted", "--platform", w.label + "=-self-hosted",
		"--container-daemon-socket", "-", "--no-cache-server", "--action-offline-mode",
		"--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1",
		"--secret", "GITHUB_TOKEN=" + workflowToken, "--secret", "RUNNERCTL_GITHUB_TOKEN=" + sandbox.Token,
		"--var", "RUNNERCTL_ROLE=" + w.role("launch"), "--var", "RUNNERCTL_CLEANUP_ROLE=" + w.role("cleanup"),
		"--var", "RUNNERCTL_SCHEDULER_ROLE=" + w.role("scheduler"),
	}
	// act makes these up unless it is told.
	for _, entry := range append(w.run.Env(), "GITHUB_API_URL="+w.github.GitHubURL(), "RUNNER_NAME="+first.RunnerName()) {
		args = append(args, "--env", entry)
	}
	// There are no credentials here: a job has only those that its steps get.
	env := append(slices.Clone(w.host.goEnv),
		"ACT_DISABLE_VERSION_CHECK=1", "LAB_REPOSITORY="+w.host.repository, "LAB_CACHE="+w.store, "LAB_TRAINING="+lab.Training(w.t), "PATH="+testdata("bin")+":"+w.getenv("PATH"))
	for _, name := range []string{"HOME", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_PRICING", "AWS_ENDPOINT_URL_SERVICE_QUOTAS", "AWS_EC2_METADATA_DISABLED", "TF_CLI_CONFIG_FILE", "CHECKPOINT_DISABLE"} {
		env = append(env, name+"="+w.getenv(name))
	}

	a := &attempt{workflow: w, act: w.spawn(w.host.repository, env, lab.Tool(w.t, "act"), slices.Concat(args, w.localActions(), extra)...)}
	// act logs a job's end before it begins the next, so GitHub is never asked while it is behind.
	a.detach = w.github.Before(sandbox.Match{Service: sandbox.GitHub}, func(sandbox.Call) { a.follow() })
	return a
}

// beginOnLabel chooses start's label, since act has to be told each label beforehand.
func (w workflow) beginOnLabel(extra ...string) *attempt {
	w.t.Helper()
	return w.begin(append(extra, "--env", "RUNNERCTL_LABEL="+w.label)...)
}

func (w workflow) role(name string) string { return "arn:aws:iam::" + w.aws.Account + ":role/" + name }

// event is a line of act's log. Only Msg is masked.
type event struct {
	JobID, JobResult, Level, Msg string
	Command, Arg, Content        string
	Matrix                       struct{ GPU string }
}

func (a *attempt) events() (events []event) {
	for line := range strings.Lines(a.act.stdout()) {
		var e event
		if json.Unmarshal([]byte(line), &e) == nil && e.JobID != "" {
			if e.Matrix.GPU != "" {
				e.JobID += " (" + e.Matrix.GPU + ")" // as GitHub names a cell
			}
			events = append(events, e)
		}
	}
	return events
}

var exitStatus = regexp.MustCompile(`^exit status (\d+)$`)

// follow has the sandbox's jobs do what act's have done.
func (a *attempt) follow() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.events()[a.followed:] {
		a.followed++
		job := a.run.Job(e.JobID)
		switch status := exitStatus.FindStringSubmatch(e.Msg); {
		case job == nil:
			a.t.Errorf("%s has a job %s that the test does not know", a.file, e.JobID)
		case job.Status() == sandbox.Queued && strings.HasPrefix(job.Name, gpuJob):
			if a.github.Dispatch(); job.Status() == sandbox.Queued {
				a.t.Errorf("GitHub has no runner for job %s", job.Name)
				job.Start(nil)
			}
		case job.Status() == sandbox.Queued:
			job.Start(nil)
		case e.Level == "error" && status != nil:
			code, _ := strconv.Atoi(status[1])
			a.failure = sandbox.ExitCode(code)
		case e.JobResult == "success":
			job.Finish(sandbox.Success)
		case e.JobResult == "failure":
			job.Finish(sandbox.Failure, a.failure)
		}
	}
}

// finish checks how each job ended, in order, and completes the run.
func (a *attempt) finish(wanted ...sandbox.Conclusion) *attempt {
	t := a.t
	t.Helper()
	code := a.act.wait()
	a.detach()
	a.follow()

	var got []sandbox.Conclusion
	for _, job := range a.run.Jobs() {
		got = append(got, job.Conclusion())
		t.Logf("job %s:\n%s", job.Name, a.log(job.Name))
		a.wantNoSecret("the log or the summary of "+job.Name, a.log(job.Name)+a.summary(job.Name))
	}
	if !slices.Equal(got, wanted) || (code != 0) != slices.Contains(wanted, sandbox.Failure) {
		t.Fatalf("act exited %d and the jobs ended in %q, want %q\n%s", code, got, wanted, a.act.stderr())
	}
	if code == 0 {
		a.run.Complete(sandbox.Success)
	} else {
		a.run.Complete(sandbox.Failure)
	}
	return a
}

// log is a job's log, as people see it.
func (a *attempt) log(job string) string {
	var log strings.Builder
	for _, e := range a.events() {
		if e.JobID == job {
			log.WriteString(strings.TrimSuffix(e.Msg, "\n") + "\n")
		}
	}
	return log.String()
}

func (a *attempt) summary(job string) (markdown string) {
	for _, e := range a.events() {
		if e.JobID == job && e.Command == "summary" {
			markdown += e.Content
		}
	}
	return markdown
}

func (a *attempt) masked(secret string) bool {
	return slices.ContainsFunc(a.events(), func(e event) bool { return e.Command == "add-mask" && e.Arg == secret })
}
