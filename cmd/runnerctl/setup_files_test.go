package main

import (
	"testing"

	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/setup"
)

func TestSetupNamesWhatAnExistingWorkflowContradicts(t *testing.T) {
	written := initOptions{action: "tools/runnerctl@v1", regions: []string{"us-west-2"}, auth: "app"}
	for want, change := range map[string]func(*setupOptions){
		"":                                 func(*setupOptions) {},
		"secrets.RUNNERCTL_GITHUB_TOKEN":   func(o *setupOptions) { o.Auth = setup.WithToken },
		"org: acme":                        func(o *setupOptions) { o.Org = connect.Org },
		"the region eu-west-1":             func(o *setupOptions) { o.Regions = []string{"eu-west-1"} },
		"tools/runnerctl@v2":               func(o *setupOptions) { o.action = "tools/runnerctl@v2" },
		"only `runs-on` and a pool's name": func(o *setupOptions) { o.Serve = new(setup.Serve) },
	} {
		for _, example := range []string{examples.GPU, examples.Cleanup} {
			o := setupOptions{Request: setup.Request{Auth: setup.AsApp, Regions: written.regions}}
			if change(&o); o.contradicts(newFile{text: written.fillIn(example)}) != want {
				t.Errorf("got %q, want %q", o.contradicts(newFile{text: written.fillIn(example)}), want)
			}
		}
	}
}

func TestSetupSaysWhenAClonesPoolsWouldReplaceThoseThatServeHas(t *testing.T) {
	both := onePool + "  big: {instance-type: g5.xlarge}\n"
	mustContain(t, describePoolsChange(both, onePool), "removes pool big")
	mustLack(t, describePoolsChange(onePool, both), "removes")
	mustLack(t, describePoolsChange(both, both), "Replace")
}
