package doctor

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/provision"
)

type plainProvisioner struct{}

func (plainProvisioner) Start(ctx context.Context, o provision.StartOptions) (launch.Result, error) {
	return provision.Start(ctx, o)
}

func (plainProvisioner) Stop(ctx context.Context, o provision.StopOptions) (provision.StopResult, error) {
	return provision.Stop(ctx, o)
}

func TestLivePassesAndFailsForEachThingThatItChecks(t *testing.T) {
	failedBoot := func(lines ...string) sandbox.Boot {
		return sandbox.Boot{PowerOff: true, Console: "[ 9.0] runnerctl: " + strings.Join(lines, "\n[ 9.0] runnerctl: ") + "\n"}
	}
	deny := func(op string) func(*sandbox.World) {
		return func(w *sandbox.World) { w.Inject(sandbox.Match{Op: op}, sandbox.Fault{Status: 403}) }
	}
	type guard = func(m *sandbox.Instance, interrupt func())
	for name, c := range map[string]struct {
		boot    sandbox.Boot
		trouble func(*sandbox.World)
		onDrain guard
		want    string // a letter for each check: ok, failed or unchecked
	}{
		"all is well":           {want: "ooooooooo"},
		"no launch":             {trouble: deny("RunInstances"), want: "fuuuuuuuu"},
		"no download":           {boot: failedBoot("stage download", "ended reason=boot-failed detail=stage download failed"), want: "ofuuuuuuu"},
		"a bad GPU":             {boot: failedBoot("stage gpu", "ended reason=bad-gpu detail=stage gpu failed"), want: "oofuuuuuu"},
		"a GPU that hangs":      {boot: sandbox.Boot{Never: true, Console: "runnerctl: stage gpu\n"}, want: "oofuuuuuu"},
		"a runner that is mute": {boot: sandbox.Boot{Never: true, Console: "runnerctl: stage runner\n"}, want: "ooofuuuuu"},
		"a runner that exits":   {boot: failedBoot("stage runner", "ended reason=boot-failed detail=the runner exited"), want: "ooofuuuuu"},
		"a deaf guard":          {onDrain: func(*sandbox.Instance, func()) {}, want: "oooofuuoo"},
		"a mere stop":           {onDrain: func(m *sandbox.Instance, _ func()) { m.WriteConsole("runnerctl: ended reason=drain\n"); m.StopItself() }, want: "ooooofooo"},
		"a blank console":       {onDrain: func(m *sandbox.Instance, _ func()) { m.PowerOff("") }, want: "oooooofoo"},
		"another reason":        {onDrain: func(m *sandbox.Instance, _ func()) { m.GuardPowersOff("ended reason=runner-exit") }, want: "oooouofoo"},
		"somebody ends it":      {onDrain: func(m *sandbox.Instance, _ func()) { m.Terminate() }, want: "oooouuuoo"},
		"a signal":              {onDrain: func(_ *sandbox.Instance, interrupt func()) { interrupt() }, want: "oooouuuoo"},
		"no schedule":           {trouble: deny("CreateSchedule"), want: "ooooooofo"},
		"a schedule stays":      {trouble: deny("DeleteSchedule"), want: "ooooooofo"},
		"a runner stays":        {trouble: deny("DeleteRunner"), want: "oooooooof"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := sandbox.New(sandbox.Options{Boot: func(*sandbox.Instance) sandbox.Boot { return c.boot }})
				clients, err := connect.Through(w, w.Transport())
				if err != nil {
					t.Fatal(err)
				}
				if c.trouble != nil {
					c.trouble(w)
				}
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()
				w.After(sandbox.Match{Op: "CreateTags"}, func(call sandbox.Call) {
					if slices.Contains(call.TagKeys, cloud.TagDrain) {
						time.AfterFunc(15*time.Second, func() {
							if m := w.Instance(call.Targets[0]); c.onDrain == nil {
								m.GuardPowersOff("ended reason=drain detail=the machine was drained")
							} else {
								c.onDrain(m, interrupt)
							}
						})
					}
				})
				checks := Live(ctx, Options{StartOptions: provision.StartOptions{GitHub: clients.GitHub, Cloud: clients.Cloud, Spec: cloud.Spec{
					Scope: connect.Repo, Regions: []string{"us-east-1"}, Engine: cloud.EC2, Count: 4, Label: "gpu",
					SchedulerRole: "arn:aws:iam::" + sandbox.Account + ":role/runnerctl-scheduler",
				}}}, plainProvisioner{})

				var got string
				for i, check := range checks {
					if got += string(check.Status[0]); i >= len(liveChecks) || check.Name != liveChecks[i] {
						t.Errorf("check %d is %s", i, check.Name)
					}
				}
				if got != c.want {
					t.Errorf("got %s, want %s: %+v", got, c.want, checks)
				}
				if len(w.Live()) > 0 || slices.ContainsFunc(w.Instances(), func(m *sandbox.Instance) bool { return m.Tag(cloud.TagLabel) == "gpu" }) {
					t.Errorf("%d machines are left, or a job could have asked for one", len(w.Live()))
				}
				if launched := len(w.Instances()); c.want[3] == 'o' && launched != 1 {
					t.Errorf("%d machines were launched", launched)
				}
			})
		})
	}
}
