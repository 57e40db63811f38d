//go:build lab

package lab

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// The lab's GPU images, the same in every account and region. Each has a root
// device /dev/sda1 of 15 GiB, and is published under the Deep Learning Base
// image's SSM parameter.
const (
	Image      = "ami-0a1b2c3d4e5f00001" // x86_64, Ubuntu 24.04
	ImageARM64 = "ami-0a1b2c3d4e5f00002" // arm64, Ubuntu 24.04
)

type image struct{ ID, Name, Architecture, Parameter string }

func gpuImage(id, architecture, ubuntu string) image {
	return image{
		ID:           id,
		Name:         fmt.Sprintf("Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu %s) %s", ubuntu, architecture),
		Architecture: architecture,
		Parameter:    fmt.Sprintf("/aws/service/deeplearning/ami/%s/base-oss-nvidia-driver-gpu-ubuntu-%s/latest/ami-id", architecture, ubuntu),
	}
}

var images = []image{
	gpuImage(Image, "x86_64", "24.04"),
	gpuImage(ImageARM64, "arm64", "24.04"),
	gpuImage("ami-0a1b2c3d4e5f00003", "x86_64", "22.04"),
	gpuImage("ami-0a1b2c3d4e5f00004", "arm64", "22.04"),
}

// moto is shared by a package's tests. It ends when its stdin closes, which is
// when the test process does, however that happens.
var moto struct {
	once  sync.Once
	stdin io.Closer
	url   *url.URL
	err   error
}

func motoURL(t testing.TB) *url.URL {
	t.Helper()
	python := Tool(t, "python")
	moto.once.Do(func() { moto.url, moto.err = startMoto(python) })
	if moto.err != nil {
		t.Fatalf("cannot start moto: %v", moto.err)
	}
	return moto.url
}

func startMoto(python string) (*url.URL, error) {
	config, err := json.Marshal(images)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(python, filepath.Join(Root(), "test", "lab", "serve_moto.py"), string(config))
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true", "MOTO_ECS_SERVICE_RUNNING=1"}
	cmd.Stderr = os.Stderr
	if moto.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	port, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("it named no port: %w", err)
	}
	return url.Parse("http://127.0.0.1:" + strings.TrimSpace(port))
}
