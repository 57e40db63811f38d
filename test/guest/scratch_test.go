//go:build lab

package guest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// addDisk gives the guest a blank NVMe disk of 512 MiB. If its serial is not that of instance store, the scenario
// fails should anything write to it.
func (m *machine) addDisk(serial string, driveOptions ...string) {
	m.Helper()
	path := filepath.Join(m.TempDir(), serial)
	check(m.TB, os.WriteFile(path, nil, 0o600))
	check(m.TB, os.Truncate(path, 512<<20))
	drive := append([]string{"if=none,format=raw,cache=unsafe", "id=" + serial, "file=" + strings.ReplaceAll(path, ",", ",,")}, driveOptions...)
	m.disks = append(m.disks, "-drive", strings.Join(drive, ","), "-device", "nvme,drive="+serial+",serial="+serial)
	if strings.HasPrefix(serial, "AWS") {
		return
	}
	before, err := os.Stat(path)
	check(m.TB, err)
	m.Cleanup(func() {
		after, err := os.Stat(path)
		check(m.TB, err)
		if !after.ModTime().Equal(before.ModTime()) || after.Sys().(*syscall.Stat_t).Blocks > 0 {
			m.Errorf("disk %s was written to", serial)
		}
	})
}

var usageLine = regexp.MustCompile(`(?m)^(?:runnerctl:|-) ((?:GPU|CPU) .* GiB)$`)

// usageIn returns the figures of a job's log or summary, of which those that every machine has must be known.
func (m *machine) usageIn(text string) console.Usage {
	m.Helper()
	line := usageLine.FindStringSubmatch(text)
	if line == nil {
		m.Fatalf("there is no usage line in %q", text)
	}
	usage := console.Parse("runnerctl: usage " + line[1]).Usage
	if usage == nil || usage.String() != line[1] || usage.Memory.PeakGiB == nil || usage.Disk.PeakGiB == nil {
		m.Fatalf("%q is read as %v", line[1], usage)
	}
	return *usage
}

// The lab's image makes a volume of a local disk, as the Deep Learning images do. Most others do not.
const noVolumeService = "systemctl stop dlami-nvme\n"

func scratchPullUsageAndHold(m *machine) {
	m.prepare = noVolumeService
	m.addDisk("vol0123AWS")
	m.addDisk("AWS1A")
	m.addDisk("AWS2B")
	m.serveImages()
	m.prepare += m.install("nvidia-smi") + "echo 40 >/tmp/gpu-load\n" + testdata(m.TB, "bake.sh")
	w := newWorkflow(m, step{Run: testdata(m.TB, "jobs/on-scratch.sh")}, step{If: "always()", Run: fillDisk})
	w.flags = []string{"--scratch", "--pull", registryHost + "/private," + registryHost + "/missing", "--hold-on-failure", "2h"}
	w.runStartJob(m.startWith, `test -d "$RUNNERCTL_SCRATCH_DIR"`, `sudo -u "$RUNNER_USER" `+registryLogin)
	annotations, jobLog := w.report(sandbox.Failure)
	m.stepAside()
	m.wantIn("the job's log", jobLog, "\nall is on scratch\n", "runnerctl: cannot pull "+registryHost+"/missing: ")
	m.wantIn("the annotations", annotations, "ran out of disk space. Choose an instance-type with larger local disks.",
		"stays for 2h, or until its deadline. To get in: runnerctl shell "+instanceID+" --region us-east-2")
	const gpus = "GPU 0%/unknown/40% busy, peak 0.0/0.5/2.0 of 15.0 GiB; "
	m.wantIn("the job's usage", m.usageIn(jobLog).String(), gpus)

	m.waitConsole("runnerctl: note the job failed")
	log := m.endsAt(console.ReasonDeadline, m.tag("deadline", 20*time.Second))
	if log.Usage == nil || !strings.HasPrefix(log.Usage.String(), gpus) {
		m.Errorf("the console's usage is %v", log.Usage)
	}
	m.wantIn("the console", m.text(), "runnerctl: stage scratch\r", "runnerctl: stage pull\r")
}

func volumeOfTheImage(m *machine) {
	m.addDisk("AWS1A")
	m.config.Scratch = true
	// A full root disk must not cost the local disk its ballast.
	m.queue(`for folder in . ~/.cache /var/lib/docker; do test "$(findmnt -no LABEL -T $folder | tail -1)" = theirs; done
(cd /var/tmp; ` + fillDisk + `) || :
await root-was-full
rm /var/tmp/{most,rest}
test -e ../.runnerctl-ballast-1 -a -e ../.runnerctl-ballast-2 -a -e ../.runnerctl-ballast-3 -a -e ../.runnerctl-ballast-4
` + testdata(m.TB, "jobs/container.sh"))
	m.start()
	m.waitConsole("runnerctl: disk-full")
	m.release("root-was-full")
	m.waitTold("container")
	m.change(func() { m.spotNotice = true })
	job := m.waitTold("log")
	m.wantIn("the job's log", job.text, "stop=spot", "deadline="+m.tags["runnerctl:deadline"].UTC().Format(time.RFC3339), "Raise disk-size.")
	if log := m.ends(console.ReasonRunnerExit, job.at); len(log.Notes) > 0 {
		m.Errorf("the notes are %q", log.Notes)
	}
}

func everyFeatureFails(m *machine) {
	m.addDisk("AWS1A", "readonly=on")
	m.serveImages()
	standInGPUs(m, 3)
	m.prepare += "touch /tmp/gpu-hangs"
	m.config.Scratch, m.config.Pull, m.config.PreRunnerScript = true, registryHost+"/hanging", registryLogin
	// The machine is so slow to start that its time for the pull is over, however slow the host is.
	m.config.Launched = time.Now().Add(-m.config.BootTimeout * 3 / 4)
	m.queue(`touch "$RUNNERCTL_SCRATCH_DIR/data"; test "$(findmnt -no TARGET -T .)" = /
until test -s /tmp/gpu-samples; do sleep 1; done; await pulling; pgrep -f 'docker pull'; tell last-step`)
	m.start()
	// The image's service takes 10 seconds to give up on the disk, and then exits 0.
	began := m.waitStage(console.StageScratch)
	if waited := m.waitStage(console.StagePreRunner).Sub(began) - m.delayedSince(began); waited > time.Minute {
		m.Errorf("the boot waited %s for a volume that would never come", waited)
	}
	m.waitTold("hanging-pull")
	m.release("pulling")
	job := m.jobSucceeds()
	m.Logf("the job ended %.1fs after its last step", job.at.Sub(m.waitTold("last-step").at).Seconds())
	m.wantIn("the job's log", job.text, "so jobs run on the root disk: ", "the runner starts before the pull is done")
	m.wantIn("the job's usage", m.usageIn(job.text).String(), "GPU unknown; ")
	log := m.ends(console.ReasonRunnerExit, job.at)
	m.Logf("the notes are %q", log.Notes)
}

// No overlay can be put on the last folder to be moved.
func scratchIsUndone(m *machine) {
	m.prepare = mountedDisk + `install /dev/stdin /usr/local/bin/mount <<<'[[ $* != *overlay*/_work ]] || { echo no overlay; exit 32; }; exec /bin/mount "$@"'
mkdir -p /actions-runner/_work/_tool
tar c -C /bin busybox | docker import - baked`
	m.config.Scratch = true
	m.queue(`for folder in . ~/.cache /var/lib/docker /var/lib/containerd; do test "$(findmnt -no TARGET -T $folder)" = /; done
test -d /mnt/own/runnerctl/var/lib/docker; docker image inspect baked >/dev/null`)
	m.start()
	log := m.ends(console.ReasonRunnerExit, m.jobSucceeds().at)
	if !slices.Contains(log.Notes, "cannot use the local disks, so jobs run on the root disk: no overlay") {
		m.Errorf("the notes are %q", log.Notes)
	}
}
