//go:build lab

package guest

import "github.com/runnerctl/runnerctl/internal/console"

// Newer Ubuntus have these in place of GNU's core utilities and of sudo.
const rustTools = `
ln -s /usr/lib/cargo/bin/coreutils/* /usr/local/bin; rm '/usr/local/bin/['
ln -s /usr/bin/sudo-rs /usr/local/bin/sudo
`

// The image has mounted a local disk of its own. A stand-in for lsblk spares a scenario the cold boot that a real disk needs.
const mountedDisk = `
mkdir /mnt/own; mount -t tmpfs own /mnt/own
install /dev/stdin /usr/local/bin/lsblk <<<'[[ $* == *SERIAL ]] && echo /dev/own AWS1A || echo /mnt/own'
`

func ordinaryMachine(m *machine) {
	m.prepare, m.config.Scratch = mountedDisk+rustTools, true
	m.queue(testdata(m.TB, "jobs/ordinary.sh"))
	m.start()
	if log := m.ends(console.ReasonRunnerExit, m.jobSucceeds().at); len(log.Notes) > 0 {
		m.Errorf("the notes are %q", log.Notes)
	}
}

// Amazon Linux sets the ulimits by a flag, and dockerd refuses to start if daemon.json has them too.
func limitsOfTheImage(m *machine) {
	m.prepare = `echo 'DOCKER_OPTS="--default-ulimit nofile=32768:65536"' >/etc/default/docker
sed -i 's/"bridge"/"default-shm-size": "100M", &/' /etc/docker/daemon.json`
	m.queue(`tar c -C /bin busybox | docker import - lab
docker run --rm --network none --security-opt apparmor=unconfined lab /busybox sh -c 'echo "limits: $(ulimit -n) $(stat -f -c %b /dev/shm)"'`)
	m.start()
	job := m.jobSucceeds()
	m.wantIn("the job's log", job.text, "limits: 32768 25600\n")
	m.ends(console.ReasonRunnerExit, job.at)
}
