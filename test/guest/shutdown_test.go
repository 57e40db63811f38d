//go:build lab

package guest

import (
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/runnerservice"
	tools "github.com/runnerctl/runnerctl/test/lab"
)

// The lab's network would outlive its service, as one from DHCP does not.
const powerButton = `
systemd-run -q -u link -r -p Before=network.target -p Wants=network.target -p ExecStop='ip address flush scope global' true
systemd-run -q -u button sh -c 'await button; systemctl poweroff'
`

// Both scenarios save for longer than the ten seconds that the runner allows a cancelled step. They then exit 0, which
// must neither make the job a success nor begin this step.
var publish = step{Run: "wget -qO- --post-data= " + mockURL + "/tell/published || tell published"}

func (w *workflow) savesAtAShutdown(trainers ...string) {
	w.Helper()
	w.runStartJob(w.startWith)
	for _, name := range trainers {
		w.waitTold(name + "-training")
	}
	w.release("button")
	w.waitConsole("runnerctl: shutdown\r")
	for _, name := range trainers {
		if signals := w.waitTold(name + "-saved").text; signals != "1" {
			w.Errorf("the trainer %s got %s signals", name, signals)
		}
	}
	w.report(sandbox.Failure)
	w.finish(console.ReasonShutdown, w.train.Ended())
	if len(w.heard("published")) > 0 {
		w.Error("the job went on")
	}
	w.wantStory(story{retried: true, cause: "rebooted", guardReason: console.ReasonShutdown, lastWords: "Running job: train"})
}

func orderlyShutdown(m *machine) {
	m.snapshot, m.binary = m.lab.snapshotWithOwnTime, tools.Binary(m.TB)
	m.prepare = powerButton + "cat >/opt/trainer.py <<'END'\n" + testdata(m.TB, "trainer.py") + "END\n" +
		"curl -fsSo /usr/bin/runnerctl " + mockURL + "/lab/runnerctl; chmod +x /usr/bin/runnerctl"
	newWorkflow(m, step{Run: `
(bash -c 'python /opt/trainer.py piped SIGTERM 3 | { cat; tell log-whole; } && tell published' &)
(runnerctl exec --stop-signal USR1 -- python /opt/trainer.py exec SIGUSR1 3 &)
exec python /opt/trainer.py step SIGTERM 15`}, publish).savesAtAShutdown("piped", "exec", "step")
	m.waitTold("log-whole")
}

// The runner pulls a job's image, and makes a network for it. The guest has no registry for this one, and no bridge.
const dockerWithoutNetwork = `
mkdir -p /tmp/image/bin; cp /bin/busybox /tmp/image/bin; chroot /tmp/image /bin/busybox --install -s /bin
tar c -C /tmp/image . | docker import - lab; rm -r /tmp/image
install /dev/stdin /usr/local/bin/docker <<'END'
#!/bin/bash
case $1 in
pull | network) exit ;;
create) set -- "${@/#github_network_*/host}" ;;
esac
exec /usr/bin/docker "$@"
END
`

func containerJobAtAShutdown(m *machine) {
	m.snapshot, m.prepare = m.lab.snapshotWithOwnTime, powerButton+dockerWithoutNetwork
	newWorkflowOf(m, runnerservice.Job{
		// With --init, the container would end as soon as its first process or that one's child did.
		Container: map[string]string{"image": "lab", "options": "--init --security-opt apparmor=unconfined"},
		Steps: []step{{Run: `tell() { wget -qO- --post-data="$2" ` + mockURL + `/tell/$1; }
trap 'signals=$((signals + 1))' TERM
tell container-training
until [ "$signals" ]; do sleep 1 || :; done
sleep 15
tell container-saved $signals`}, publish},
	}).savesAtAShutdown("container")
}
