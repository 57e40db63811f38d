//go:build lab && linux

package supervise

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/test/lab"
)

var everyProgram = flag.Bool("every-program", false, "also try the training programs that take long, or that differ little from the others")

// underExec runs a script with PyTorch on its PATH, in a network of its own, since ranks listen on ports.
func underExec(t *testing.T, script string) *job {
	env := []string{
		"PATH=" + lab.Training(t) + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "RUNNERCTL_STOP_FILE=stop", "OMP_NUM_THREADS=1", "UV_OFFLINE=1",
		"PYTHONPATH=" + filepath.Join(lab.Root(), "test/supervise/testdata") + ":" + filepath.Join(lab.Root(), "examples"), "PYTHONDONTWRITEBYTECODE=1",
	}
	return start(t, env, "unshare", "--net", "--map-root-user", "sh", "-ec", `ip link set lo up; exec "$@"`, "-", lab.Binary(t), "exec", "--run", script)
}

func TestARealTrainingProgramSavesOnAStop(t *testing.T) {
	const torchrun = "torchrun --nproc-per-node 2 -m loop"
	for _, c := range []struct {
		name, script string
		ranks        int
		always       bool
	}{
		{"with loader workers, in a pipeline", "python -m loop 2>&1 | tee log", 1, true},
		{"under uv and torchrun", "uv run " + torchrun, 2, true},
		{"with Lightning's own ranks", "python -m fit 2", 2, true},
		{"under torchrun, for longer than that would allow", torchrun + " 45", 2, false},
		{"by itself", "exec python -m loop", 1, false},
		{"from a script under uv", `echo 'trap "rm -f checkpoint-*.tmp" EXIT; python -m loop && echo published' >train.sh; uv run bash train.sh`, 1, false},
		{"under timeout", "timeout 1h python -m loop", 1, false},
		{"under make", `printf 'all:\n\tpython -m loop | cat\n\techo pub""lished\n' >Makefile; make`, 1, false},
		{"from another Python program", `python -c 'import os; os.system("python -m loop"); print("published")'`, 1, false},
		{"with torch.multiprocessing", "python -m loop spawn", 2, false},
		{"with Lightning", "python -m fit 1", 1, false},
		{"with Lightning under torchrun", "torchrun --nproc-per-node 2 -m fit 2", 2, false},
	} {
		if !c.always && !*everyProgram {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			j := underExec(t, c.script+"\necho published")
			for _, rank := range []string{"0", "1"}[:c.ranks] {
				j.await("rank " + rank + " training")
			}
			j.write("stop", "spot\n")
			log := j.finish(75)
			checkpoints, _ := filepath.Glob(j.cmd.Dir + "/checkpoint-0*")
			whole := strings.Contains(c.script, "fit") || strings.Count(log, " saved\n") == c.ranks
			if len(checkpoints) != 1 || !whole || regexp.MustCompile(`(?m)^published|killed by signal|sending SIGKILL`).MatchString(log) {
				t.Errorf("the checkpoints are %q, and the log is:\n%s", checkpoints, log)
			}
		})
	}
}

func TestACancelLeavesNoRankOrLoaderWorkerBehind(t *testing.T) {
	t.Parallel()
	j := underExec(t, "torchrun --nproc-per-node 2 -m loop")
	j.await("rank 0 training")
	j.await("rank 1 training")
	check(t, j.cmd.Process.Signal(os.Interrupt))
	j.finish(1) // It reads the log to its end, which every process holds open.
}
