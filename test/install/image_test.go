//go:build lab && linux

package install

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/test/lab"
)

// store is a private image store. It needs no engine and pulls nothing.
type store struct {
	t   *testing.T
	dir string
}

func (s store) buildah(args ...string) string {
	s.t.Helper()
	global := []string{"buildah", "--storage-driver", "vfs", "--root", s.dir + "/root", "--runroot", s.dir + "/run"}
	return run(s.t, "", append(os.Environ(), "BUILDAH_ISOLATION=chroot"), slices.Concat(global, args)...)
}

// standIn commits an image of this machine's files, given by their paths in it.
func (s store) standIn(name string, files map[string]string, env ...string) string {
	container := s.buildah("from", "scratch")
	root := s.buildah("mount", container)
	check(s.t, os.Mkdir(root+"/tmp", 0o755))
	check(s.t, os.Chmod(root+"/tmp", os.ModeSticky|0o777))
	for inside, outside := range files {
		write(s.t, root+inside, read(s.t, outside))
	}
	for _, variable := range env {
		s.buildah("config", "--env", variable, container)
	}
	s.buildah("commit", "--rm", "--quiet", container, name)
	return "localhost/" + name
}

func TestTheImageRunsTheDemoAndServeWithoutRoot(t *testing.T) {
	s := store{t, t.TempDir()}
	shell, loader := map[string]string{"/bin/sh": lookPath(t, "sh")}, map[string]string{}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(run(t, "", nil, "ldd", shell["/bin/sh"]), -1) {
		shell[library] = library
		if strings.Contains(library, "/ld-") {
			loader[library] = library
		}
	}
	goImage := s.standIn("go", shell, append(sharedGo(t), "PATH=/bin:/usr/local/go/bin", "GOCACHE=/cache", "GOMODCACHE=/modules")...)
	terraformImage := s.standIn("terraform", map[string]string{"/bin/terraform": lab.Tool(t, "terraform")})
	// Like the real one, the base has no shell and no C library. The loader is
	// for the lab's Terraform, which needs one where HashiCorp's build does not.
	baseImage := s.standIn("base", loader, "PATH=/usr/local/bin", "AWS_EC2_METADATA_DISABLED=true", "CHECKPOINT_DISABLE=1")

	s.buildah("build", "--pull-never", "--tag", "runnerctl",
		"--build-arg", "GO_IMAGE="+goImage, "--build-arg", "TERRAFORM_IMAGE="+terraformImage, "--build-arg", "BASE_IMAGE="+baseImage,
		"--build-arg", "VERSION=v1.3.0", "--build-arg", "COMMIT="+newCommit,
		"--volume", goEnv(t, "GOROOT")+":/usr/local/go:ro", "--volume", goEnv(t, "GOMODCACHE")+":/modules:ro", "--volume", goEnv(t, "GOCACHE")+":/cache",
		lab.Root())

	container := s.buildah("from", "--pull-never", "runnerctl")
	if user := s.buildah("inspect", "--format", "{{.OCIv1.Config.User}}", container); user != "65532:65532" {
		t.Errorf("the image runs as %q", user)
	}
	entrypoint := s.buildah("inspect", "--format", "{{index .OCIv1.Config.Entrypoint 0}}", container)
	wantText(t, s.buildah("run", container, "--", entrypoint, "version"), "runnerctl v1.3.0 ("+newCommit+")")
	wantText(t, s.buildah("run", container, "--", "terraform", "version"), "Terraform v")
	wantDemo(t, s.buildah("run", container, "--", entrypoint, "demo"))
	wantServe(t, s, container)
}
