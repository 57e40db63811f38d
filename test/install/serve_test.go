//go:build lab && linux

package install

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/test/lab"
)

// runReadOnly is `docker run --read-only`: the entry point is process 1, has the image's user, and can write nowhere.
// buildah would put a process of its own in between, which a signal would reach first.
func (s store) runReadOnly(t *testing.T, container string, env []string, args ...string) *exec.Cmd {
	inspect := func(format string) string { return s.buildah("inspect", "--format", format, container) }
	var user syscall.Credential
	_, err := fmt.Sscanf(inspect("{{.OCIv1.Config.User}}"), "%d:%d", &user.Uid, &user.Gid)
	check(t, err)
	root := s.buildah("mount", container)
	check(t, os.Chmod(root+"/tmp", 0o555))

	entrypoint := inspect("{{index .OCIv1.Config.Entrypoint 0}}")
	cmd := exec.CommandContext(t.Context(), entrypoint, args...)
	cmd.Dir, cmd.Env = "/", slices.Concat(strings.Fields(inspect("{{range .OCIv1.Config.Env}}{{.}} {{end}}")), []string{"HOME=/"}, env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &user, Cloneflags: syscall.CLONE_NEWPID}
	return cmd
}

// The image has no database of time zones. The two pools have the same hours, in zones that are 14 hours apart.
func wantServe(t *testing.T, s store, container string) {
	local := time.Now().UTC().Add(14 * time.Hour)
	write(t, s.buildah("mount", container)+"/runnerctl.yml", fmt.Sprintf(`
pools:
  gpu: {warm: 1, warm-hours: %s Pacific/Kiritimati}
  asleep: {warm: 1, warm-hours: %[1]s Africa/Abidjan}
`, "Mon-Sun "+local.Add(-2*time.Hour).Format("15:04")+"-"+local.Add(2*time.Hour).Format("15:04")))
	w := sandboxtest.Listen(t, sandbox.Options{Boot: sandbox.BootAfter(0)})
	serve := lab.Serve(t, s.runReadOnly(t, container, w.Env(), "serve", "--repo", "acme/ml", "--config", "/runnerctl.yml"))

	serve.WaitFor("a warm machine", func() bool { return len(w.Live()) > 0 })
	warm := w.Live()[0]
	job := w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{"gpu"}})
	serve.WaitForLog("job started")
	serve.WaitFor("the other pool's session", func() bool { return w.ScaleSet("asleep") != nil && w.ScaleSet("asleep").State().Listener != "" })
	serve.Stop()

	if job.Status() != sandbox.InProgress || !warm.Working() || warm.Ended() {
		t.Errorf("after SIGTERM the job is %s, and the warm machine is %s", job.Status(), warm.State())
	}
	if i := slices.IndexFunc(w.Instances(), func(m *sandbox.Instance) bool { return m.Tag("runnerctl:pool") != "gpu" }); i >= 0 {
		t.Errorf("a machine was launched outside its pool's hours: %v", w.Instances()[i].Tags())
	}
	for _, pool := range []string{"gpu", "asleep"} {
		if listener := w.ScaleSet(pool).State().Listener; listener != "" {
			t.Errorf("%s still has the session of %s", listener, pool)
		}
	}
}
