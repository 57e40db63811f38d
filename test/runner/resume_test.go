//go:build lab && linux

package runner

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// The train job is the example's own, on the real runner. Its start and stop jobs are played by the commands.
func TestTheResumeExampleGoesFromASpotNoticeToTheResultOfAnUnbrokenRun(t *testing.T) {
	s := newScene(t)
	var workflow struct{ Jobs map[string]job }
	s.check(yaml.Unmarshal([]byte(s.read(lab.Root(), "examples/resume.yml")), &workflow))
	startFlags := flagsOfOurStep(workflow.Jobs["start"])

	s.publishAction()
	s.publishStandIn("actions/checkout", "v5")
	s.publishStandIn("actions/cache", "v5")
	s.publishStandIn("astral-sh/setup-uv", "v7")
	repository, trainScript := s.TempDir(), filepath.Join(lab.Root(), "examples/train.py")
	s.write(repository+"/examples/train.py", s.read(trainScript))
	definition := workflow.Jobs["train"]
	definition.Env = map[string]string{"LAB_REPOSITORY": repository, "LAB_CACHE": s.TempDir(), "LAB_TRAINING": lab.Training(s)}

	first := s.start(startFlags...)
	train := s.queue("train", definition)
	s.run.AddJob(sandbox.JobSpec{Name: "stop", Needs: []string{"start", "train"}, Always: true})
	want(s, "the first market", first.instance.Launch().Market, sandbox.Spot)
	checkpoint := first.dir + "/_work/ml/ml/checkpoint/state.pt"
	s.waitFor("the first epoch", func() bool {
		_, err := os.Stat(checkpoint)
		return err == nil
	})
	first.tellJob("stop", "spot")
	want(s, "the first conclusion", s.result(train).Conclusion, sandbox.Failure)
	s.wantIn(s.service.Log(train), "starting at step 0")
	saved := savedAt.FindStringSubmatch(s.service.Log(train))
	if saved == nil {
		s.Fatal("the trainer did not save")
	}
	first.powerOff("runnerctl: spot-notice")
	s.playStopJob()
	s.wantRetry(true, "retry 1 of 3")

	second := s.start(startFlags...)
	want(s, "the second market", second.instance.Launch().Market, sandbox.OnDemand)
	train = s.run.Job("train")
	want(s, "the second conclusion", s.result(train).Conclusion, sandbox.Success)
	unbroken, err := exec.Command(lab.Training(s)+"/python", trainScript, "--checkpoint", s.TempDir()+"/state.pt", "--epoch-seconds", "0").Output()
	s.check(err)
	s.wantIn(s.service.Log(train), "starting at step "+saved[1]+"\n", "epoch 10 done\n"+finished.FindAllString(string(unbroken), 1)[0])
	second.powerOff()
	s.playStopJob()
	want(s, "machines left", len(s.world.Live()), 0)
}

var (
	savedAt  = regexp.MustCompile(`saved at step ([1-9]\d*): told to stop`)
	finished = regexp.MustCompile(`finished: the weights. digest is \w+`)
)

// flagsOfOurStep turns the inputs of the job's runnerctl step into flags, but for those that come from secrets or vars.
func flagsOfOurStep(j job) (flags []string) {
	ours := j.Steps[slices.IndexFunc(j.Steps, func(s step) bool { return s.Uses == ourAction })]
	for name, value := range ours.With {
		if name != "mode" && !strings.Contains(value, "${{") {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	return flags
}

func (s *scene) playStopJob() {
	s.Helper()
	stopJob := s.run.Job("stop")
	stopJob.Start(nil)
	cmd := s.runnerctl("stop", "--label", "gpu")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, s.run.Env()...), s.Output(), s.Output()
	s.check(cmd.Run())
	stopJob.Finish(sandbox.Success)
}
