//go:build lab

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// prefix is where scripts/lab-tools.sh installs. It is read before any test can change HOME.
var prefix = func() string {
	dir := os.Getenv("RUNNERCTL_LAB_DIR")
	if dir == "" {
		dir = filepath.Join(os.Getenv("HOME"), ".cache", "runnerctl-lab")
	}
	return filepath.Join(dir, "tools")
}()

// startEnv is the environment before any test changed it, for the go command.
var startEnv = os.Environ()

// Tool returns the path of one of the lab's tools, such as "terraform", "tofu"
// or "act". A missing tool fails the test.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(filepath.Join(prefix, "bin", name))
	if err != nil {
		t.Fatalf("the lab lacks %s; run scripts/lab-tools.sh: %v", name, err)
	}
	return path
}

// Training returns the folder of the lab's Python with PyTorch, of torchrun and of uv.
func Training(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(prefix, "..", "training", "bin")
	if _, err := os.Stat(filepath.Join(dir, "torchrun")); err != nil {
		t.Fatalf("the lab lacks PyTorch; run scripts/lab-tools.sh: %v", err)
	}
	return dir
}

// Root returns the top of the repository.
func Root() string { return root }

// Go runs a package's tests in its folder, and each of the lab's packages is in test/.
var root, _ = filepath.Abs("../..")

// Binary returns the path of runnerctl, built from the working tree.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// build links once for all test packages: go build leaves a current binary alone.
var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(Root(), "bin", "lab", "runnerctl")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	cmd := exec.Command("go", "build", "-o", path, "./cmd/runnerctl")
	cmd.Dir, cmd.Env = Root(), startEnv
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build runnerctl: %w\n%s", err, out)
	}
	return path, nil
})

// Env returns a whole environment that inherits nothing but PATH. It has the
// lab's tools first on PATH, an empty HOME and RUNNER_TEMP, and a Terraform
// configuration that takes the AWS provider from the lab. RUNNER_TOOL_CACHE is
// shared and lasts, so that the provider is checksummed only once.
func Env(t testing.TB) []string {
	t.Helper()
	toolCache := filepath.Join(prefix, "tool-cache")
	if err := os.MkdirAll(toolCache, 0o755); err != nil {
		t.Fatal(err)
	}
	return []string{
		"PATH=" + filepath.Dir(Tool(t, "terraform")) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + t.TempDir(),
		"RUNNER_TEMP=" + shortTempDir(t),
		"RUNNER_TOOL_CACHE=" + toolCache,
		"TF_CLI_CONFIG_FILE=" + TerraformConfig(t),
		"CHECKPOINT_DISABLE=1",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// shortTempDir leaves room in its path for the sockets of the Terraform engine,
// which would pass over a t.TempDir.
func shortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "lab-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Setenv gives the test's own process the variables, and takes away those of the
// developer's that could lead to a real account. It rules out t.Parallel.
func Setenv(t testing.TB, env []string) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // so that it is put back
			_ = os.Unsetenv(name)
		}
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// TerraformConfig returns a TF_CLI_CONFIG_FILE with which Terraform and OpenTofu
// install the AWS provider from the lab's copy, and reach no registry.
func TerraformConfig(t testing.TB) string {
	t.Helper()
	mirror := filepath.Join(prefix, "plugins")
	providers := filepath.Join(mirror, "registry.terraform.io", "hashicorp")
	if _, err := os.Stat(filepath.Join(providers, "aws")); err != nil {
		t.Fatalf("the lab lacks the AWS provider; run scripts/lab-tools.sh: %v", err)
	}
	// OpenTofu looks for the same provider under its own registry's name.
	alias := filepath.Join(prefix, "plugins-opentofu")
	builds, _ := filepath.Glob(filepath.Join(providers, "aws", "*", "*"))
	for _, build := range builds {
		link := filepath.Join(alias, "registry.opentofu.org", "hashicorp", strings.TrimPrefix(build, providers))
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.Symlink(build, link); err != nil && !os.IsExist(err) {
			t.Fatal(err)
		}
	}

	path := filepath.Join(t.TempDir(), "lab.tfrc")
	config := fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n  filesystem_mirror { path = %q }\n}\n", mirror, alias)
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
