//go:build lab && linux

package install

import (
	"debug/elf"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

func TestABinaryFromAReleaseArchiveWorksOutsideTheCheckout(t *testing.T) {
	dist := t.TempDir()
	server := httptest.NewServer(http.StripPrefix("/tools/runnerctl/releases/download/v1.3.0", http.FileServer(http.Dir(dist))))
	defer server.Close()
	run(t, t.TempDir(), append(os.Environ(), "DIST="+dist, "COMMIT="+newCommit, "GITHUB_SERVER_URL="+server.URL, "GITHUB_REPOSITORY=tools/runnerctl"),
		filepath.Join(lab.Root(), "scripts", "release.sh"), "v1.3.0", "linux/"+runtime.GOARCH)
	if files := run(t, dist, nil, "ls"); files != "checksums.txt\nget.sh\n"+archive {
		t.Errorf("the release has:\n%s", files)
	}

	// It is fetched by the installer, which shows that the two scripts agree.
	g := newGitHub(t)
	for _, name := range []string{archive, "checksums.txt"} {
		g.files["v1.3.0/"+name] = read(t, filepath.Join(dist, name))
	}
	m := newMachine(t, g)
	path, _ := m.installs("v1.3.0", "runnerctl v1.3.0 ("+newCommit+")")

	// And the installer knows the real binary's words for its version.
	check(t, os.Symlink(path, m.bin+"/runnerctl"))
	_, log := m.installs(newCommit, "v1.3.0")
	wantText(t, log, "on this machine already")

	binary, err := elf.Open(path)
	check(t, err)
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
	worksOutsideTheCheckout(t, path)
	aPersonInstallsItAndTypesNoOwner(t, dist)
}

func aPersonInstallsItAndTypesNoOwner(t *testing.T, dist string) {
	home := t.TempDir()
	env, binary := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "AWS_EC2_METADATA_DISABLED=true"}, home+"/.local/bin/runnerctl"
	wantText(t, run(t, home, env, "sh", dist+"/get.sh"), "Installed runnerctl v1.3.0")
	run(t, home, env, "git", "init")
	run(t, home, env, binary, "init", "--region", "us-east-2")
	wantText(t, read(t, home+"/.github/workflows/gpu.yml"), "uses: tools/runnerctl@v1\n")

	check(t, os.Remove(binary))
	write(t, filepath.Join(dist, archive), "damaged")
	cmd := exec.Command("sh", dist+"/get.sh")
	cmd.Env = env
	out, _ := cmd.CombinedOutput()
	wantText(t, string(out), "does not match its checksum")
	if _, err := os.Stat(binary); err == nil {
		t.Error("a damaged archive was installed")
	}
}

func TestTheReleaseScriptRefusesBadInputBeforeMakingAnything(t *testing.T) {
	for args, advice := range map[string]string{"1.3": "is not a version", "v1.3.0 linux/amd64 linux/x64": "is not a platform"} {
		dist := filepath.Join(t.TempDir(), "dist")
		cmd := exec.Command(filepath.Join(lab.Root(), "scripts", "release.sh"), strings.Fields(args)...)
		cmd.Env = append(os.Environ(), "DIST="+dist)
		out, _ := cmd.CombinedOutput()
		wantText(t, string(out), advice)
		if _, err := os.Stat(dist); err == nil || cmd.ProcessState.ExitCode() != 2 {
			t.Errorf("%s: got %v, and for dist %v", args, cmd.ProcessState, err)
		}
	}
}

func TestABinaryFromGoInstallWorksOutsideTheCheckout(t *testing.T) {
	const module = "github.com/runnerctl/runnerctl"
	remote, dir := t.TempDir(), t.TempDir()
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_ALLOW_PROTOCOL=file"}
	write(t, dir+"/.gitconfig", "[user]\nname = lab\nemail = lab@example.test\n[url \"file://"+remote+"\"]\ninsteadOf = https://"+module+"\n")
	run(t, remote, env, "git", "init", "--bare")
	for _, args := range [][]string{{"add", "."}, {"commit", "-m", "The working tree"}, {"tag", "v1.3.0"}} {
		run(t, lab.Root(), append(env, "GIT_DIR="+remote, "GIT_WORK_TREE="+lab.Root()), append([]string{"git"}, args...)...)
	}

	// This made-up v1.3.0 must stay out of the machine's module cache, which
	// serves as the proxy for everything else.
	env = append(append(env, sharedGo(t)...),
		"GOMODCACHE="+dir+"/modules", "GOPROXY=file://"+goEnv(t, "GOMODCACHE")+"/cache/download", "GONOPROXY="+module, "GOSUMDB=off",
		"GOBIN="+dir, "CGO_ENABLED=0")
	run(t, dir, env, "go", "install", "-trimpath", "-modcacherw", module+"/cmd/runnerctl@v1.3.0")
	check(t, os.RemoveAll(dir+"/modules"))

	wantText(t, run(t, dir, nil, dir+"/runnerctl", "version"), "runnerctl v1.3.0 ")
	worksOutsideTheCheckout(t, dir+"/runnerctl")
}

// worksOutsideTheCheckout shows that the binary carries all that it needs.
func worksOutsideTheCheckout(t *testing.T, binary string) {
	t.Run("demo", func(t *testing.T) {
		wantDemo(t, run(t, t.TempDir(), []string{"AWS_EC2_METADATA_DISABLED=true"}, binary, "demo"))
	})
	t.Run("start, through Terraform", func(t *testing.T) {
		aws, world := lab.NewAWS(t), sandbox.New(sandbox.Options{})
		check(t, world.Listen())
		defer world.Close()
		// moto boots nothing, so the runner comes online once its machine exists.
		world.Before(sandbox.Match{Service: sandbox.GitHub}, func(sandbox.Call) {
			if len(aws.Calls("RunInstances")) > 0 {
				world.Runners()[0].Connect()
			}
		})
		out := run(t, t.TempDir(), slices.Concat(lab.Env(t), aws.Env(), world.GitHubEnv()), binary, "start", "--json")

		instances := aws.Instances(lab.Region)
		if len(instances) != 1 {
			t.Fatalf("there are %d instances", len(instances))
		}
		wantText(t, out, *instances[0].InstanceId)
	})
}

func wantDemo(t *testing.T, out string) {
	t.Helper()
	wantText(t, out, "ended", "kept")
}
