package provision

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// lingeringBadGPU is a guard that has given up and has yet to power off.
var lingeringBadGPU = sandbox.Boot{Never: true, Console: badGPU.Console}

func TestAFailedBootIsReadFromTheConsoleWhileTheMachineStillRuns(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.boots = []sandbox.Boot{{Never: true, Console: "runnerctl: stage pre-runner-script\nrunnerctl: ended reason=boot-failed detail=exit 3\n"}}
		_ = r.failWithin(time.Minute, "(boot-failed: exit 3)", "Check --pre-runner-script")
		r.wantSaid(progress.Phase, "is in boot stage pre-runner-script")
	})
	inSandbox(t, func(t *testing.T, r *rig) {
		r.boots = []sandbox.Boot{lingeringBadGPU}
		began := time.Now()
		r.wantJust(r.launch())
		wantSame(t, "replaced before the boot timeout", time.Since(began) < 2*time.Minute, true)
	})
}

func TestAConsoleLineThatAJobCouldHaveWrittenEndsNoMachine(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.boots = []sandbox.Boot{{After: 2 * time.Minute, Console: "runnerctl: stage online\nrunnerctl: ended reason=bad-gpu\n"}}
		r.launch()
		wantSame(t, "machines", len(r.Instances()), 1)
	})
}

func TestAMissingDriverIsNoReasonToTryAnotherMachine(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.boots = []sandbox.Boot{{Never: true, Console: "runnerctl: stage gpu\nrunnerctl: ended reason=bad-gpu detail=stage gpu failed\n" +
			"runnerctl: last [Errno 2] No such file or directory: 'nvidia-smi'\n"}}
		_, _ = r.fail("its image has no NVIDIA driver")
		wantSame(t, "machines", len(r.Instances()), 1)
	})
}
