//go:build lab

package guest

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	tools "github.com/runnerctl/runnerctl/test/lab"
)

const poolsFile = `pools:
  gpu:
    engine: %s
    skip-gpu-check: true
    boot-timeout: 30m
    pre-runner-script: %q
`

// jobOfAPool has moto for AWS, since Terraform needs more of EC2 than the sandbox has.
func jobOfAPool(engine string) func(*machine) {
	return func(m *machine) {
		w, aws := newWorkflow(m, step{Run: `echo "trained on $RUNNER_NAME until $(<"$RUNNERCTL_DEADLINE_FILE")"`}), tools.NewAWS(m.TB)
		aws.Inject(tools.Fault{Action: "GetProducts", Refuse: "AccessDeniedException"}) // moto has no price list
		cmd := w.runnerctl("serve", "--config", fmt.Sprintf(poolsFile, engine, waitForSlowWorker))
		cmd.Env = slices.Concat(tools.Env(m.TB), aws.Env(), w.world.GitHubEnv())
		serve := tools.Serve(m.TB, cmd)

		w.run.Job("start").Finish(sandbox.Success) // which queues train
		serve.WaitFor("a machine", func() bool { return len(aws.Instances(tools.Region)) > 0 })
		launch := aws.Calls("RunInstances")[0]
		if byTerraform := strings.Contains(launch.Agent, "terraform-provider-aws"); byTerraform != (engine == "terraform") {
			m.Errorf("the launch call came from %s", launch.Agent)
		}
		userData, err := base64.StdEncoding.DecodeString(launch.Params.Get("UserData"))
		check(m.TB, err)
		m.secrets = append(m.secrets, w.world.Runners()[0].State().JITConfig)
		m.startWith(userData)

		_, jobLog := w.report(sandbox.Success)
		// moto knows nothing of the guest's power-off, so only serve can have terminated the instance.
		serve.WaitFor("the machine's end", func() bool {
			return aws.Instances(tools.Region)[0].State.Name == types.InstanceStateNameTerminated
		})
		serve.WaitForLog("job ended")
		serve.Stop()
		m.ends(console.ReasonRunnerExit, w.train.Ended())

		all := aws.Instances(tools.Region)
		tag := func(name string) string {
			i := slices.IndexFunc(all[0].Tags, func(tag types.Tag) bool { return *tag.Key == "runnerctl:"+name })
			if i < 0 {
				m.Fatalf("the machine lacks its %s tag", name)
			}
			return *all[0].Tags[i].Value
		}
		m.wantIn("the job's log", jobLog, "trained on "+tag("runner")+" until "+tag("deadline"))
		run := fmt.Sprintf("https://%s/acme/ml/actions/runs/%d", mockHost, w.run.ID)
		if len(all) != 1 || tag("pool") != "gpu" || tag("run") != run || tag("ended") != "finished" {
			m.Errorf("there were %d machines, the first of pool %s and run %s, ended as %s", len(all), tag("pool"), tag("run"), tag("ended"))
		}
		if left := w.world.Runners(); len(left) > 0 || strings.Contains(serve.Log(), "ERROR") {
			m.Errorf("%d runners are left, or serve logged an error", len(left))
		}
	}
}
