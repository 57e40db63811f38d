package terraform

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
)

const (
	platform = runtime.GOOS + "_" + runtime.GOARCH

	// downloadTimeout allows for a slow link; hc-install's own is 30 seconds.
	downloadTimeout = 5 * time.Minute
)

// pinnedRelease is what is downloaded where there is no Terraform. hc-install
// checks it against checksums that HashiCorp has signed.
func pinnedRelease() *releases.ExactVersion {
	return &releases.ExactVersion{
		Product: product.Terraform,
		Version: version.Must(version.NewVersion("1.15.5")),
		Timeout: downloadTimeout,
	}
}

// cache keeps downloaded programs between runs. An entry is verified when it is
// installed and trusted from then on, so it is never put in a shared /tmp.
type cache struct {
	dir      string
	scratch  string
	progress func(string)
}

// newCache falls back on scratch, the work directory, and so on keeping nothing.
func newCache(scratch string, progress func(string)) cache {
	c := cache{dir: scratch, scratch: scratch, progress: progress}
	user, _ := os.UserCacheDir()
	for _, parent := range []string{os.Getenv("RUNNER_TOOL_CACHE"), user} {
		if dir := filepath.Join(parent, "runnerctl"); filepath.IsAbs(dir) && writable(dir) {
			c.dir = dir
			break
		}
	}
	return c
}

// writable makes dir and its parent, but no more: not a HOME that does not exist.
func writable(dir string) bool {
	_ = os.Mkdir(filepath.Dir(dir), 0o700)
	_ = os.Mkdir(dir, 0o700)
	probe, err := os.MkdirTemp(dir, "probe-")
	return err == nil && os.Remove(probe) == nil
}

// programs returns the paths of the chosen Terraform, or of any, and of the AWS provider.
func (c cache) programs(ctx context.Context, choice string) (binary, provider string, err error) {
	if binary, err = findBinary(choice); err == nil && binary == "" {
		binary, err = c.terraform(ctx, pinnedRelease())
	}
	if err == nil {
		provider, err = c.provider(ctx, binary)
	}
	return binary, provider, err
}

// terraform returns the path of a release of Terraform, downloading it if need be.
func (c cache) terraform(ctx context.Context, release *releases.ExactVersion) (string, error) {
	name := fmt.Sprintf("terraform-%s-%s", release.Version, platform)
	path, err := c.get(ctx, name, release.Product.BinaryName(), func(dir string) error {
		c.progress(fmt.Sprintf("downloading Terraform %s", release.Version))
		defer mendTempDir(c.scratch)()
		release.InstallDir = dir

		// hc-install 0.10 loses any error that comes after the download has begun.
		// A bad archive then shows as a missing file, and a full disk not at all.
		binary, err := release.Install(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			return cmp.Or(ctx.Err(), errors.New("the archive was cut short, or does not match its signed checksum"))
		} else if err != nil {
			return err
		}
		tf, err := newCLI(binary, dir)
		if err != nil {
			return err
		}
		return tf.checkVersion(ctx)
	})
	if err != nil {
		return "", fmt.Errorf("found neither terraform nor tofu on PATH, and cannot download Terraform %s: %w. Install either, or use --engine ec2", release.Version, err)
	}
	return path, nil
}

// mendTempDir points an unusable TMPDIR at dir for a while. hc-install has no
// other way to be told where to put its archive.
func mendTempDir(dir string) (restore func()) {
	if probe, err := os.MkdirTemp("", "probe-"); err == nil {
		_ = os.Remove(probe)
		return func() {}
	}
	name := "TMPDIR"
	if runtime.GOOS == "windows" {
		name = "TMP"
	}
	old := os.Getenv(name)
	_ = os.Setenv(name, dir)
	return func() { _ = os.Setenv(name, old) }
}

// provider returns the path of the AWS provider. "terraform init" installs it,
// with Terraform's own signature checks and from the user's own mirrors.
func (c cache) provider(ctx context.Context, binary string) (string, error) {
	// Another program or configuration may mean another source.
	config, _ := os.ReadFile(os.Getenv("TF_CLI_CONFIG_FILE"))
	source := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", requirements, filepath.Base(binary), config))
	name := fmt.Sprintf("provider-aws-%x-%s", source[:6], platform)

	const pattern = ".terraform/providers/*/hashicorp/aws/*/" + platform + "/terraform-provider-aws*"
	return c.get(ctx, name, pattern, func(dir string) error {
		tf, err := newCLI(binary, dir)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "versions.tf"), requirements, 0o600); err != nil {
			return err
		}
		if err := tf.checkVersion(ctx); err != nil {
			return err
		}
		c.progress("installing Terraform's AWS provider")
		if err := tf.run(ctx, func(ctx context.Context) error { return tf.Init(ctx) }); err != nil {
			return fmt.Errorf("cannot install Terraform's AWS provider; name a mirror in TF_CLI_CONFIG_FILE, or use --engine ec2, which needs none: %w", err)
		}
		return nil
	})
}

// providerEntry returns the entry that holds a provider. Delete the entry and never
// the file, which may be reached through a link to the user's mirror.
func providerEntry(path string) string {
	entry, _, _ := strings.Cut(path, filepath.FromSlash("/.terraform/providers/"))
	return entry
}

// get returns the file that matches pattern in the named entry, having install
// fill the entry if there is none. An entry appears whole or not at all, and of
// several processes one installs while the rest wait.
func (c cache) get(ctx context.Context, name, pattern string, install func(dir string) error) (string, error) {
	entry := filepath.Join(c.dir, name)
	if path := match(entry, pattern); path != "" {
		return path, nil
	}
	lock := flock.New(entry + ".lock")
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return "", fmt.Errorf("cannot lock %s: %w", entry, err)
	}
	defer lock.Close()
	if path := match(entry, pattern); path != "" {
		return path, nil
	}

	staging := entry + ".partial"
	defer os.RemoveAll(staging)
	if err := errors.Join(os.RemoveAll(entry), os.RemoveAll(staging), os.Mkdir(staging, 0o700)); err != nil {
		return "", err
	}
	if err := install(staging); err != nil {
		return "", err
	}
	if err := os.Rename(staging, entry); err != nil {
		return "", err
	}
	if path := match(entry, pattern); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("nothing like %s was installed in %s; is the program built for %s?", pattern, entry, platform)
}

// match follows links: an entry made from a local mirror is only a link to it.
func match(dir, pattern string) string {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		if path := filepath.Join(dir, name); isFile(path) {
			return path
		}
	}
	return ""
}
