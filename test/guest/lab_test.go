//go:build lab

package guest

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	tools "github.com/runnerctl/runnerctl/test/lab"
)

var (
	maxGuests = flag.Int("guests", 10, "the most guests at a time; each takes up to 640 MiB")
	everyCase = flag.Bool("every-case", false, "run every scenario, and not only the main ones")
)

type scenario struct {
	name string
	run  func(*machine)
}

// mainScenarios run on every change. In each list the longest come first, so that the others fill their waits.
var mainScenarios = []scenario{
	{"the real runner goes the whole way from a cold boot", wholeWay},
	{"the real runner reports a shutdown, once its trainers have saved", orderlyShutdown},
	{"a killed or frozen guard comes back and keeps the deadline", killedGuard},
	{"a bundle that was altered is not run", alteredBundle},
	{"a bundle carries a script of 1 MiB beside every feature", largestBundle},
	{"a failed job's machine stays for its hold and no longer", heldAfterAFailure},
	{"a machine that never gets a job ends when idle", neverAJob},
	{"containers are under the cap and get the spot notice", containerJob},
	{"a job that ignores signals ends at the deadline", ignoredSignals},
	{"a failed pre-runner script ends the boot", failedScript},
}

var otherScenarios = []scenario{
	{"a job fills striped local disks, and is held until the deadline", scratchPullUsageAndHold},
	{"the image's own volume is used, and a container job sees it", volumeOfTheImage},
	{"a disk, a pull and an nvidia-smi that fail stop no job", everyFeatureFails},
	{"the real runner's cancelled job is not held", cancelledJobIsNotHeld},
	{"the real runner reports a job cut at its deadline", deadlineWithSlowCleanup},
	{"the real runner's container job saves at a shutdown", containerJobAtAShutdown},
	{"the real runner reports a full disk", fullDiskOnTheRealRunner},
	{"the real runner takes a job on a machine that serve launched through Terraform", jobOfAPool("terraform")},
	{"the real runner takes a job on a machine that serve launched through EC2", jobOfAPool("ec2")},
	{"doctor --live follows a machine from its boot to its end", liveDoctor},
	{"a long or heavy job is kept and a stalled one is ended", longHeavyThenStalled},
	{"a bad GPU never takes a job", badGPU},
	{"GPUs without their Fabric Manager never take a job", brokenFabricManager},
	{"a failed download ends the boot", failedDownload},
	{"a bad checksum ends the boot", badChecksum},
	{"a bundle that is missing ends the boot", missingBundle},
	{"a bundle that never comes ends the boot", lateBundle},
	{"a job finds what it would on any GPU machine", ordinaryMachine},
	{"an image's own limits for containers are kept", limitsOfTheImage},
	{"an ECR image is pulled with the AWS CLI's login", pullFromECR(true)},
	{"an ECR image is pulled without the AWS CLI", pullFromECR(false)},
	{"a boot that hangs ends at its timeout", hungBoot},
	{"a disk too full for the guard ends the boot", noRoomForTheGuard},
	{"a disk that stays full stops neither an extension nor the deadline", extendedOnAFullDisk},
	{"a locked apt and a missing libicu do not stop the boot", lockedApt},
	{"a hold outlasts the runner and the idle timeout", hold},
	{"a scratch disk that fails half way is undone", scratchIsUndone},
	{"a machine for many jobs ends when drained", manyJobsThenDrain},
	{"a machine with no libicu and no mirror still registers", noMirror},
	{"memory thrash ends at the deadline", thrashInTheJob},
	{"memory thrash outside the cap ends at the deadline", thrashOutsideTheCap},
	{"a fork bomb ends at the deadline", forkBomb},
	{"a job that runs out of memory is told so", outOfMemory},
	{"a guard that is killed again and again ends the machine", guardKilledRepeatedly},
	{"a guard that cannot come back takes the machine with it", guardRemoved},
	{"a job waits for Fabric Manager", slowFabricManager},
	{"a failing hook of the image fails the job", failingHookOfTheImage},
	{"a halt ends an idle machine", haltWhileIdle},
	{"a halt ends a boot", haltDuringTheBoot},
	{"a failed boot lingers only until the deadline", failedBootNearTheDeadline},
	{"a machine with no guard does not linger near the deadline", noRoomForTheGuardNearTheDeadline},
}

// lab is what the scenarios share.
type lab struct {
	image
	snapshot, snapshotWithOwnTime func() (snapshot, error)

	runner     []byte // the stand-in's archive
	realRunner func() []byte
	turns      chan struct{} // one for each guest that may be busy at a time
}

func newLab(t testing.TB) *lab {
	img, err := buildImage()
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("accelerator %s, %d CPUs", img.accel, runtime.NumCPU())
	l := &lab{image: img, turns: make(chan struct{}, runtime.NumCPU()+1)}
	if l.runner, err = exec.Command("tar", "czf", "-", "-C", "testdata/runner", ".").Output(); err != nil {
		t.Fatal(err)
	}
	l.realRunner = sync.OnceValue(func() []byte { return tools.RunnerArchive(t) })
	l.snapshot = snapshotOnce(t, img)
	img.ownTime = img.accel == "tcg"
	l.snapshotWithOwnTime = snapshotOnce(t, img)
	return l
}

// Scenarios mostly wait, so more of them run at once than -parallel would allow.
func TestGuest(t *testing.T) {
	l, scenarios := newLab(t), mainScenarios
	if *everyCase {
		scenarios = slices.Concat(mainScenarios, otherScenarios)
	}
	var running sync.WaitGroup
	guests := make(chan struct{}, *maxGuests)
	for _, s := range scenarios {
		guests <- struct{}{}
		started := make(chan struct{})
		next := sync.OnceFunc(func() { close(started) })
		running.Go(func() {
			defer func() { <-guests }()
			defer next() // -run may leave the scenario out
			t.Run(s.name, func(t *testing.T) {
				m := l.newMachine(t)
				next()
				s.run(m)
			})
		})
		<-started
	}
	running.Wait()

	// By itself, because it times an emulated boot, which other guests can slow several times over.
	if *everyCase {
		t.Run("a kernel panic ends at the second boot", func(t *testing.T) { kernelPanic(l.newMachine(t)) })
	}
}

func snapshotOnce(t testing.TB, img image) func() (snapshot, error) {
	return sync.OnceValues(func() (snapshot, error) {
		began := time.Now()
		defer func() { t.Logf("a snapshot took %.0fs", time.Since(began).Seconds()) }()
		return img.snapshot(t.Context())
	})
}

func (l *lab) runnerSHA256() string { return fmt.Sprintf("%x", sha256.Sum256(l.runner)) }

func randomText(length int) string {
	raw := make([]byte, length)
	_, _ = rand.Read(raw) // never fails
	return base64.StdEncoding.EncodeToString(raw)[:length]
}

func testdata(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
