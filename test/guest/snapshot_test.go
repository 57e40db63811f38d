//go:build lab

package guest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"time"
)

// stub is the user data of the snapshot. It reads what a boot will read, and
// then waits, inside cloud-init, for a scenario's user data to run in its place.
const stub = `#!/bin/bash
cd /var/lib/cloud/instance/scripts
python3 -c 'import ctypes, http.client, json, shlex, subprocess'
sync
echo "<2>lab: waiting" >/dev/kmsg
until curl -fs -m 5 -o prepare ` + mockURL + `/lab/prepare; do sleep 1; done
bash -e prepare &>/dev/console || poweroff -ff
curl -fsS ` + mockURL + `/lab/user-data | gunzip >user-data
chmod 700 user-data
/usr/bin/date -s "@$(curl -fsS ` + mockURL + `/lab/time)"
exec ./user-data
`

// snapshot is a directory with a guest's memory and disk, saved just before its user data.
type snapshot struct {
	image
	dir string
}

// snapshot keeps its result beside the image, for as long as QEMU and the way that we run it stay the same.
func (img image) snapshot(ctx context.Context) (snapshot, error) {
	key, err := exec.Command("qemu-system-x86_64", "--version").Output()
	if err != nil {
		return snapshot{}, err
	}
	for _, source := range []string{"qemu_test.go", "snapshot_test.go"} {
		text, err := os.ReadFile(source)
		if err != nil {
			return snapshot{}, err
		}
		key = append(key, text...)
	}
	s := snapshot{img, fmt.Sprintf("%s/snapshot-%s-%t-%.8x", img.dir, img.accel, img.ownTime, sha256.Sum256(key))}
	if _, err := os.Stat(s.dir); err == nil {
		return s, nil
	}
	dir, err := os.MkdirTemp(img.dir, "new")
	if err != nil {
		return snapshot{}, err
	}
	defer os.RemoveAll(dir)
	if err := img.save(ctx, dir); err != nil {
		return snapshot{}, err
	}
	// Another run may have got there first, with as good a snapshot.
	if err := os.Rename(dir, s.dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return snapshot{}, err
	}
	return s, nil
}

func (img image) save(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	nothing := httptest.NewServer(http.NotFoundHandler())
	defer nothing.Close()
	monitors, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer monitors.Close()
	// Without its run state in the snapshot, a guest that was saved paused is restored running.
	v, err := img.boot(ctx, dir, nothing.Listener.Addr(), []byte(stub),
		"-monitor", "tcp:"+monitors.Addr().String(), "-global", "migration.store-global-state=off")
	if err != nil {
		return err
	}
	for !strings.Contains(v.text(), "lab: waiting") {
		if v.isOff() {
			return fmt.Errorf("the guest never reached its user data: %w\n%s", v.err, v.text())
		}
		time.Sleep(100 * time.Millisecond)
	}
	monitor, err := monitors.Accept()
	if err != nil {
		return err
	}
	defer monitor.Close()
	// Paused first: saving a running guest under emulation has been seen to corrupt its memory.
	const commands = "stop\nmigrate_set_parameter max-bandwidth 10G\nmigrate \"exec:cat >memory\"\ninfo migrate\nquit\n"
	if _, err := io.WriteString(monitor, commands); err != nil {
		return err
	}
	said, _ := io.ReadAll(monitor) // QEMU may quit with a reset
	<-v.done
	if !strings.Contains(string(said), "Migration status: completed") {
		return fmt.Errorf("cannot save the guest: %q", said)
	}
	return nil
}

func (s snapshot) restore(ctx context.Context, dir string, mock net.Addr) (*vm, error) {
	return s.start(ctx, dir, s.dir+"/disk.qcow2", s.dir+"/seed.iso", mock, "-incoming", "exec:cat '"+s.dir+"/memory'")
}
