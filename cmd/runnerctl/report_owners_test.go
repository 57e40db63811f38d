package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/ledger/store"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// teamsLedger has machines of $1, $2 and $4 in November 2025 and one of $5 in October. Each has a disk and an address of $0.25.
func teamsLedger(t *testing.T) (htmlPath string) {
	newWorld(t, sandbox.Options{})
	folder := t.TempDir()
	add := func(id string, month time.Month, usd float64, repo, pool string, tags map[string]string) {
		launched := time.Date(2025, month, 3, 9, 0, 0, 0, time.UTC)
		e := ledger.Entry{
			ID: id, Scope: "github.com/" + repo, Repo: repo, Pool: pool, Tags: tags, Prices: ledger.Prices{Hourly: &usd, Disk: new(0.25), Address: new(0.25)},
			Launched: launched, End: &ledger.End{At: launched.Add(time.Hour)},
		}
		if err := ledger.New(store.Folder{Path: folder}).Record(t.Context(), e.End.At, ledger.Closed, e); err != nil {
			t.Fatal(err)
		}
	}
	add("i-1", time.November, 1, "acme/ml", "gpu", map[string]string{"team": "vision", "<b>|": "x"})
	add("i-2", time.November, 2, "acme/web", "gpu", map[string]string{"Team": "speech"})
	add("i-3", time.November, 4, "other/ml", "", nil)
	add("i-4", time.October, 5, "acme/ml", "gpu", nil)
	setEnv(t, "RUNNERCTL_LEDGER="+folder, "RUNNERCTL_SINCE=2025-11", "RUNNERCTL_UNTIL=2025-11")
	return filepath.Join(t.TempDir(), "costs.html")
}

func TestAReportGroupsByATag(t *testing.T) {
	html := teamsLedger(t)
	for _, by := range []string{"tag:team", " TAG: team ", "tag=team", "tags:'team'"} {
		mustContain(t, invoke(t, exitDone, "report", "--by", by, "--csv").stdout, "\n(none),1,1,4,", "\nspeech,1,1,2,", "\nvision,1,1,1,")
	}
	if got := novembersReport(t, "--by", "tag:team", "--html", html); got.By != "tag:team" || got.Rows[1].Key != "speech" {
		t.Errorf("got %+v", got)
	}
	mustContain(t, contentsOf(t, html), "by tag:team", ">vision<", "No known tag:team")
	for by, words := range map[string]string{"tag": "like tag:team", "tag:": "like tag:team", "tag:team=ml": "the key alone", "tag:aws:x": "reserved", "team": "day, tag:KEY"} {
		mustContain(t, invoke(t, exitBadInput, "report", "--by", by).stderr, words)
	}
	files := inActions(t)
	invoke(t, exitDone, "report", "--by", "tag:<b>|", "--pool", "<b>", "--pool", "gpu", "--html", html)
	mustLack(t, contentsOf(t, files.summary)+contentsOf(t, html), "<b>")
}

func TestAReportIsFilteredOnlyOnRequestAndThenSaysSoInEveryForm(t *testing.T) {
	html := teamsLedger(t)
	setEnv(t, "GITHUB_REPOSITORY=acme/ml")
	for flags, want := range map[string]float64{
		"": 7, "--repo acme/ml": 1, "--repo https://github.com/Acme/ML.git": 1, "--repo acme/*": 3, "--repo acme/ml,other/ml": 5,
		"--pool GPU": 3, "--pool gpu --repo acme/web": 2, "--pool cpu": 0,
	} {
		if got := novembersReport(t, strings.Fields(flags)...); *got.Total.Cost != want || (len(got.Filters.Repos)+len(got.Filters.Pools) > 0) != (flags != "") {
			t.Errorf("%q gives %v, with filters %+v", flags, *got.Total.Cost, got.Filters)
		}
	}
	const only = "only repository acme/ml and pool gpu"
	out := invoke(t, exitDone, "report", "--repo", "acme/ml", "--pool", "gpu", "--html", html)
	mustContain(t, out.stdout, only)
	mustLack(t, out.stderr, "warning")
	mustContain(t, contentsOf(t, html), "Filtered: "+only)
	mustContain(t, invoke(t, exitDone, "report", "--repo", "acme/ml", "--pool", "gpu", "--csv").stderr, only)
	mustLack(t, invoke(t, exitDone, "report").stdout, "only")

	setEnv(t, "RUNNERCTL_REPO=acme/web")
	mustContain(t, invoke(t, exitDone, "report", "--json").stderr, "warning: RUNNERCTL_REPO filters this report")

	files := inActions(t)
	setEnv(t, inputsVariable+`={"mode": "report", "by": "tag:team", "repo": "acme/ml", "pool": "gpu", "budget": "10"}`)
	out = invoke(t, exitDone, "action")
	mustLack(t, out.stdout+out.stderr, "warning")
	mustContain(t, contentsOf(t, files.summary), only, "| vision |", "unfiltered")
}

func TestThePageLeadsWithTheWholeCostAgainstTheBudgetAndThePeriodBefore(t *testing.T) {
	html := teamsLedger(t)
	got := novembersReport(t, "--budget", "10", "--html", html)
	if *got.Total.Cost != 7 || *got.Total.Total != 8.5 || got.Budget.Month != "2025-11" || *got.Budget.Spent != 8.5 || novembersReport(t).Budget != nil {
		t.Errorf("got %+v, and the budget %+v", got.Total, got.Budget)
	}
	mustContain(t, contentsOf(t, html), "acme/ml, acme/web, other/ml", `<dt>Total</dt><dd class="value">$8.50<`,
		"Up 55% from $5.50 (1 Oct 2025 to 31 Oct 2025)", "Budget for November 2025", "width:85%", "$1.50 left")
	mustContain(t, invoke(t, exitDone, "report", "--budget", "8", "--repo", "acme/ml", "--html", html).stdout, "unfiltered: $8.50 of $8.00, $0.50 over")
	mustContain(t, contentsOf(t, html), "Down 73% from $5.50", `class="over"`)
	invoke(t, exitDone, "report", "--since", "2025-10", "--html", html)
	mustContain(t, contentsOf(t, html), "The ledger has nothing for 1 Aug 2025 to 30 Sep 2025")
	mustLack(t, contentsOf(t, html), "Budget for")
}

func TestTheLedgerKeepsTheUsersTagsWhoeverRecordsAMachine(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := ledgerWorld(t)
	startJob(t, w, "--tags", "team=start")
	w.AddMachine(sandbox.MachineSpec{Working: true, Tags: sandbox.Tags{"team": "pass", "aws:ec2:fleet-id": "fleet-1"}})
	invoke(t, exitDone, "stop", w.AddMachine(sandbox.MachineSpec{Tags: sandbox.Tags{"team": "stop"}}).ID)
	rows := func() string {
		return invoke(t, exitDone, "report", "--since", "2025-11", "--by", "tag:team", "--csv").stdout
	}
	mustContain(t, rows(), "\nstart,1,", "\nstop,1,")
	invoke(t, exitDone, "reconcile")
	mustContain(t, rows(), "\npass,1,")

	queueForPool(w)
	startServe(t, "pools:\n  gpu:\n    tags: team=serve\n").until(func(string) bool {
		for key, data := range bucket.Objects() {
			if strings.Contains(key, ".launch-") && strings.Contains(string(data), `"tags":{"team":"serve"}`) {
				return true
			}
		}
		return false
	})
	for _, data := range bucket.Objects() {
		mustLack(t, string(data), "runnerctl:schema", "fleet-1", `"Name"`)
	}
}

func TestAStartThatReusesAMachinePaysFromThenOn(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, _ := ledgerWorld(t)
	flags := []string{"--jobs", "many", "--reuse-idle", "--label", "gpu"}
	_, m, job := startJob(t, w, flags...)
	w.Advance(10 * time.Minute)
	job.Finish(sandbox.Success)
	second := w.AddRun(sandbox.RunSpec{})
	setEnv(t, append(second.Env(), "GITHUB_WORKFLOW=Train", "GITHUB_ACTOR=hubot")...)
	invoke(t, exitDone, append([]string{"start"}, flags...)...)
	job = second.AddJob(sandbox.JobSpec{On: m.Runner()})
	w.Advance(3 * time.Hour)
	job.Finish(sandbox.Success)
	invoke(t, exitDone, "stop", m.ID)
	for by, keys := range map[string][2]string{"workflow": {"Train", "Nightly"}, "actor": {"hubot", "mona"}} {
		got := novembersReport(t, "--by", by)
		if len(got.Rows) != 2 || [2]string{got.Rows[0].Key, got.Rows[1].Key} != keys || got.Total.Machines != 1 {
			t.Fatalf("got %+v", got)
		}
		mustCost(t, got.Rows[0].Cost, 3*time.Hour)
		mustCost(t, got.Rows[1].Cost, 10*time.Minute)
	}
	w.Advance(5 * time.Hour)
	mustContain(t, invoke(t, exitDone, "why", second.URL()).stdout, m.ID, "charged from here to Train")
}

func TestStopAndReportAgreeOnWhatAMachineCostAndWasted(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, _ := ledgerWorld(t)
	_, m, job := startJob(t, w, "--jobs", "many")
	w.Advance(time.Hour)
	job.Finish(sandbox.Success)
	w.Advance(2 * time.Hour)
	m.SetProtected(true)
	if invoke(t, exitFailed, "stop"); novembersReport(t).Total.OpenMachines != 1 {
		t.Error("a stop that failed has recorded an end")
	}
	m.SetProtected(false)
	stopped, reported := decoded[stopJSON](t, invoke(t, exitDone, "stop", "--json").stdout).Machines[0], novembersReport(t).Total
	mustCost(t, reported.Wasted, 2*time.Hour)
	if math.Abs(*stopped.Wasted-*reported.Wasted) > 0.01 || math.Abs(*stopped.SoFar-*reported.Cost) > 0.01 {
		t.Errorf("stop has $%.2f and $%.2f wasted, and report %+v", *stopped.SoFar, *stopped.Wasted, reported)
	}
}

func TestALedgerThatIsLostWithItsJobIsRefusedAndKeepsNoMachineRunning(t *testing.T) {
	w := launchWorld(t)
	t.Chdir(t.TempDir())
	inActions(t)
	setEnv(t, "RUNNER_ENVIRONMENT=github-hosted", "RUNNERCTL_LEDGER=books/ci", "RUNNERCTL_BUDGET=100")
	refused := func(args ...string) {
		t.Helper()
		out := invoke(t, exitBadInput, args...)
		mustContain(t, out.stdout+out.stderr, `"books/ci" is a folder on a hosted runner`, "s3://BUCKET/PREFIX")
	}
	if refused("start"); len(w.Calls().Writes()) > 0 {
		t.Fatalf("a refused start wrote %v", w.Calls().Writes())
	}
	refused("serve", "--config", onePool)
	mustContain(t, invoke(t, exitFailed, "doctor", "--json").stdout, "on a hosted runner")
	idle := w.AddMachine(sandbox.MachineSpec{})
	orphan, _ := orphanAndWorker(w)
	refused("stop", idle.ID)
	refused("reconcile")
	if _, err := os.Stat("books"); !idle.Ended() || !orphan.Ended() || err == nil {
		t.Errorf("ended are %t and %t, and the folder gives %v", idle.Ended(), orphan.Ended(), err)
	}
	invoke(t, exitDone, "report", "--ledger", ".") // a copy that the job has fetched
}

func TestWhichFoldersAreLostWithAJob(t *testing.T) {
	const mounts = "/dev/root / ext4 rw 0 0\n10.0.0.1:/ /mnt/efs nfs4 rw 0 0\nbooks /mnt/s3 fuse.s3fs rw 0 0\n"
	const job = "GITHUB_ACTIONS=true GITHUB_WORKSPACE=/w/ml RUNNER_TEMP=/w/_temp "
	for _, c := range []struct{ variables, folder, want string }{
		{"GITHUB_WORKSPACE=/w/ml", "/w/ml/books", ""},
		{job, "/w/ml/books", "workspace"},
		{job, "/w/ml-books", ""},
		{job, "/w/_temp", "RUNNER_TEMP"},
		{job + "RUNNER_ENVIRONMENT=self-hosted", "/var/books", ""},
		{job + "RUNNER_ENVIRONMENT=github-hosted", "/var/books", "hosted runner"},
		{job + "RUNNER_ENVIRONMENT=github-hosted", "/mnt/s3/ci", ""},
		{job + "RUNNERCTL_DEADLINE_FILE=/w/deadline", "/var/books", "machine of runnerctl's"},
		{job + "RUNNERCTL_DEADLINE_FILE=/w/deadline", "/mnt/efs/books", ""},
	} {
		setEnv(t, "GITHUB_ACTIONS=", "RUNNER_TEMP=", "RUNNER_ENVIRONMENT=", "RUNNERCTL_DEADLINE_FILE=")
		setEnv(t, strings.Fields(c.variables)...)
		if got := whyFolderIsLost(c.folder, mounts); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s with %s: %q", c.folder, c.variables, got)
		}
	}
}
