//go:build lab

package engine

import (
	"context"
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

const noCapacity = "InsufficientInstanceCapacity"

// userData begins as gzip does, so it is not text.
var (
	userData       = []byte("\x1f\x8b\x08\x00\xff the runner's private key")
	userDataBase64 = base64.StdEncoding.EncodeToString(userData)
)

type launcher interface {
	Launch(context.Context, cloud.Order) (string, error)
}

func plainOrder() cloud.Order {
	return cloud.Order{
		UserData: userData,
		Tags:     []cloud.Tag{{Key: "runnerctl:schema", Value: "1"}, {Key: "Name", Value: "gpu"}},
		Placement: cloud.Placement{
			Image: lab.Image,
			Disk:  cloud.Disk{Device: "/dev/sda1", SizeGiB: 100, Type: "gp3"},
			Offer: cloud.Offer{
				Region: lab.Region,
				Type:   "g4dn.xlarge",
				Market: cloud.OnDemand,
			},
		},
	}
}

// account points this process at a fresh account.
func account(t testing.TB, regions ...string) *lab.AWS {
	t.Helper()
	aws := lab.NewAWS(t, regions...)
	lab.Setenv(t, append(lab.Env(t), aws.Env()...))
	return aws
}

func open(t testing.TB, opts terraform.Options) *terraform.Engine {
	t.Helper()
	engine, err := terraform.Open(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := engine.Close(); err != nil {
			t.Error(err)
		}
	})
	return engine
}

func direct(t testing.TB) *ec2.Client {
	t.Helper()
	client, err := ec2.New(t.Context(), ec2.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

type result struct {
	id  string
	err error
}

func launchInBackground(ctx context.Context, engine launcher, spec cloud.Order) <-chan result {
	done := make(chan result, 1)
	go func() {
		id, err := engine.Launch(ctx, spec)
		done <- result{id, err}
	}()
	return done
}

// refusedLaunch returns the launch call that the engine makes, in an account
// that refuses them all. That skips the provider's ten seconds of waiting.
func refusedLaunch(t testing.TB, aws *lab.AWS, engine launcher, spec cloud.Order) lab.Call {
	t.Helper()
	before := len(aws.Calls("RunInstances"))
	if _, err := engine.Launch(t.Context(), spec); awserr.Code(err) != noCapacity {
		t.Fatalf("got %v, want %s", err, noCapacity)
	}
	calls := aws.Calls("RunInstances")[before:]
	if len(calls) != 1 {
		t.Fatalf("%d launch calls, want 1: a refusal is not to be repeated", len(calls))
	}
	return calls[0]
}

func copyModule(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(lab.Root(), "terraform", "instance"))); err != nil {
		t.Fatal(err)
	}
	return dir
}
