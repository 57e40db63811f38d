// Package guest renders the user data that turns a new EC2 instance into a
// runner which ends itself.
//
// What runs on the machine is in the machine directory, as ordinary files. The guard always
// travels in the user data, so no download can leave a machine without it. The rest is the
// bundle, which goes to a bucket if it does not fit. docs/guard.md says what it all does and why.
package guest

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
)

// maxUserData is EC2's limit, which applies before base64.
const maxUserData = 16384

// deadlineMarker is the word of install.sh that the deadline replaces, in Unix seconds.
const deadlineMarker = "DEADLINE"

//go:embed install.sh
var installer string

// An Upload puts a bundle where the machine can fetch it with no credentials, and returns that address.
type Upload func(bundle []byte) (url string, err error)

// UserData is what a machine is launched with.
type UserData struct {
	Gzipped []byte // not yet in base64; it holds the runner's credentials
	// UsageLeftOut, where set, is why the usage figures had to give up their room.
	UsageLeftOut error
}

// TooLargeError reports user data that EC2 would refuse.
type TooLargeError struct {
	Over int // compressed bytes beyond the limit
	// Bundled means that a bucket is no help, since the bundle has already been taken out.
	Bundled bool
}

func (e *TooLargeError) Error() string {
	text := fmt.Sprintf("the user data is %d bytes over EC2's limit of %d", e.Over, maxUserData)
	if e.Bundled {
		return text + ": shorten the labels, --pull and the proxy settings"
	}
	return text + ": pass --ledger s3://BUCKET/PREFIX, whose bucket then carries the boot and a pre-runner script of up to 1 MiB. " +
		"Without one, --pre-runner-script, --scratch, --pull and --hold-on-failure share the room"
}

// Render returns a machine's user data. Where that would be over EC2's limit, the bundle goes to upload. If upload is
// nil or fails, the usage figures are left out. If even that is not enough, the error is upload's or a [*TooLargeError].
func Render(c Config, upload Upload) (UserData, error) {
	if err := c.validate(); err != nil {
		return UserData{}, err
	}
	data, err := c.inline()
	if err != nil && upload != nil {
		data, err = c.withBundleAt(upload)
	}
	if err == nil || c.NoUsage {
		return UserData{Gzipped: data}, err
	}
	c.NoUsage = true
	data, stillTooLarge := c.inline()
	switch {
	case stillTooLarge == nil:
		return UserData{data, err}, nil
	case upload == nil:
		return UserData{}, stillTooLarge
	}
	return UserData{}, err
}

func (c Config) inline() ([]byte, error) {
	return c.userData(unpack(c.guardFiles(false))+c.bundle(), nil)
}

func (c Config) withBundleAt(upload Upload) ([]byte, error) {
	bundle := compress(c.bundle())
	url, err := upload(bundle)
	if err != nil {
		return nil, err
	}
	return c.userData(unpack(c.guardFiles(true)), []variable{{"BUNDLE_URL", url}, {"BUNDLE_SHA256", fmt.Sprintf("%x", sha256.Sum256(bundle))}})
}

// bundle returns the commands that write the boot, the hooks and the user's script. It holds no credential of ours.
func (c Config) bundle() string {
	commands := unpack(c.bundleFiles())
	if strings.TrimSpace(c.PreRunnerScript) != "" {
		commands += "umask 077\n" + hereDocument(stateDir+"/pre-runner-script", executable(c.PreRunnerScript))
	}
	return commands
}

func (c Config) userData(files string, bundleAt []variable) ([]byte, error) {
	install := strings.Replace(withoutComments("install.sh", installer), deadlineMarker, strconv.FormatInt(c.Deadline.Unix(), 10), 1)
	text := "#!/bin/bash\n" + install + files + "umask 077\n" +
		hereDocument(stateDir+"/settings", environmentFile(append(c.settings(), bundleAt...))) +
		hereDocument(stateDir+"/proxy.env", environmentFile(c.proxyEnvironment()))
	data := compress(text, hereDocument(stateDir+"/runner.env", environmentFile(c.runnerEnvironment()))+"start\n")
	if len(data) > maxUserData {
		return nil, &TooLargeError{Over: len(data) - maxUserData, Bundled: bundleAt != nil}
	}
	return data, nil
}

// executable undoes what editors on Windows do to a script, and names its interpreter.
func executable(script string) string {
	script = strings.ReplaceAll(strings.TrimLeft(script, "\ufeff \t\r\n"), "\r\n", "\n")
	if !strings.HasPrefix(script, "#!") {
		script = "#!/bin/bash -e\n" + script
	}
	return strings.TrimSuffix(script, "\n") + "\n"
}
