package ledger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/runner"
)

var noon = at("11-03 12:00:00")

func minute(n float64) time.Time { return noon.Add(time.Duration(n * float64(time.Minute))) }

func job(from, to float64, conclusion runner.Conclusion) runner.Job {
	return runner.Job{Name: "train", Conclusion: conclusion, Started: minute(from), Completed: minute(to)}
}

func TestTimeIsBilledByTheSecondWithAMinimumAndSplitAtMidnight(t *testing.T) {
	b := newBook(t)
	b.record(at("12-01 02:00:00"), ledger.Closed, lasting(machine("i-brief", at("11-29 10:00:00")), 7*time.Second), lasting(machine("i-late", at("11-30 23:50:01")), time.Hour))
	rows := b.sum(year, ledger.ByDay).Rows(ledger.ByDay)
	for i, want := range []float64{0.06, 0.599, 3.001} {
		near(t, rows[i].Key, rows[i].Cost.USD, want)
	}
	near(t, "December", b.sum(cloud.Period{Since: at("12-01 00:00:00"), Until: year.Until}).Total.Cost.USD, 3.001)
	if total := b.sum(year).Total; total.Machines != 2 || total.Estimated != 0 {
		t.Errorf("the total is %+v", total)
	}
}

func TestSpotsSavingTheDiskAndAnUnknownPriceAreKeptApartFromTheCost(t *testing.T) {
	spot, unpriced := lasting(machine("i-spot", noon), 2*time.Hour), lasting(machine("i-unpriced", noon), time.Hour)
	spot.Market, spot.OnDemand, spot.End.StateReason = cloud.Spot, new(10.0), cloud.SpotReclaim
	spot.Disk, unpriced.Hourly = ledger.DiskHourly(cloud.Disk{SizeGiB: 100, IOPS: 4000, ThroughputMiBps: 250}), nil
	b := newBook(t)
	b.record(minute(200), ledger.Closed, spot, unpriced)
	total := b.sum(year).Total
	near(t, "the known cost", total.Cost.USD, 7.2)
	near(t, "the saving", total.SpotSaved.USD, 12.8)
	near(t, "the disk", total.Disk.USD, 2*(8.0+5+5)/730)
	near(t, "an io2 disk", *ledger.DiskHourly(cloud.Disk{SizeGiB: 100, Type: "io2", IOPS: 1000}), (12.5+65)/730)
	if total.Cost.Unknown != 1 || total.Disk.Unknown != 1 || total.Reclaimed != 1 {
		t.Errorf("the total is %+v", total)
	}
}

func TestWaitsAreRankedAndAPoolsWaitIsItsJobs(t *testing.T) {
	b := newBook(t)
	for i := range 20 {
		e := lasting(machine(fmt.Sprint("i-", i), noon), time.Hour)
		if e.Requested, e.Online = noon, minute(float64(i+1)); i == 19 {
			e.Served, e.End.Jobs = true, []ledger.Job{{Queued: minute(10), Started: minute(50)}}
		}
		b.record(minute(60), ledger.Closed, e)
	}
	total := b.sum(year).Total
	for share, want := range map[float64]time.Duration{0.5: 10 * time.Minute, 0.95: 19 * time.Minute, 1: 40 * time.Minute} {
		if got, _ := total.Wait(share); got != want {
			t.Errorf("at %v the wait is %s, want %s", share, got, want)
		}
	}
}

func TestAnEndIsDatedByTheBestEvidenceAndMarkedWhereThatIsAGuess(t *testing.T) {
	poweredOff := &cloud.Machine{State: cloud.Terminated, StateReason: cloud.PoweredItselfOff}
	succeeded, failed := []runner.Job{job(3, 30, runner.Success)}, []runner.Job{job(3, 30, runner.Failure)}
	ended := "[ 1900.2] runnerctl: ended reason=idle detail=x\r\n[ 1920.4] reboot: Power down\r\n"
	for name, c := range map[string]struct {
		evidence  ledger.Evidence
		want      float64
		estimated bool
	}{
		"EC2 gives the time":          {ledger.Evidence{Machine: &cloud.Machine{State: cloud.Terminated, Halted: minute(41)}, Jobs: succeeded}, 41, false},
		"it was stopped, then ended":  {ledger.Evidence{Machine: &cloud.Machine{State: cloud.Stopped, Halted: minute(41)}, Terminated: minute(90)}, 41, false},
		"we ended it":                 {ledger.Evidence{Machine: &cloud.Machine{State: cloud.Running}, Terminated: minute(90)}, 90, false},
		"the console shows its end":   {ledger.Evidence{Machine: poweredOff, Console: ended, Jobs: failed}, 32, false},
		"a job forged an early end":   {ledger.Evidence{Machine: poweredOff, Console: "[ 1.0] runnerctl: ended reason=idle", Jobs: succeeded}, 30, false},
		"a job forged a late end":     {ledger.Evidence{Machine: poweredOff, Console: "[ 99999999.0] runnerctl: ended reason=idle"}, 600, false},
		"it booted twice":             {ledger.Evidence{Machine: poweredOff, Console: "[ 9.0] runnerctl: ended reason=second-boot", Jobs: failed}, 30, true},
		"its job succeeded":           {ledger.Evidence{Machine: poweredOff, Jobs: succeeded}, 30, false},
		"forgotten, after a job":      {ledger.Evidence{Jobs: succeeded}, 30, true},
		"forgotten, and it had none":  {ledger.Evidence{AllJobs: true}, 15, true},
		"forgotten, and none is sure": {ledger.Evidence{}, 360, true},
	} {
		end := machine("i-1", noon).Ended(c.evidence, minute(600)).End
		if !end.At.Equal(minute(c.want)) || end.Estimated != c.estimated {
			t.Errorf("%s: it ended after %s, estimated %t", name, end.At.Sub(noon), end.Estimated)
		}
	}

	stopped := machine("i-1", noon).Ended(ledger.Evidence{Terminated: minute(40), Reason: "stop"}, minute(40))
	if end := stopped.Ended(ledger.Evidence{Jobs: failed}, minute(600)).End; !end.At.Equal(minute(40)) || end.Estimated || end.Reason != "stop" || len(end.Jobs) != 1 {
		t.Errorf("a later guess gave %+v", end)
	}
}

func TestEachMinuteWithoutAJobHasOneKindOfWaste(t *testing.T) {
	two := []runner.Job{job(3, 10, runner.Success), job(15, 20, runner.Failure)}
	for name, c := range map[string]struct {
		evidence ledger.Evidence
		hold     ledger.Seconds
		want     ledger.Waste // in minutes, of 60
	}{
		"idle between and after jobs": {ledger.Evidence{Jobs: two, AllJobs: true, Reason: "idle"}, 0, ledger.Waste{Boot: 2, Idle: 46}},
		"held, and then leaked":       {ledger.Evidence{Jobs: two, AllJobs: true, Reason: "finished"}, 1800, ledger.Waste{Boot: 2, Idle: 6, Held: 30, Leaked: 10}},
		"stopped soon after its job":  {ledger.Evidence{Jobs: []runner.Job{job(2, 59, runner.Success)}, AllJobs: true, Reason: "finished"}, 0, ledger.Waste{Boot: 2, Idle: 1}},
		"ended in a job":              {ledger.Evidence{Jobs: []runner.Job{{Started: minute(2)}}, AllJobs: true, Reason: "expired"}, 0, ledger.Waste{Boot: 2}},
		"its jobs are not known":      {ledger.Evidence{Reason: "stop"}, 0, ledger.Waste{Boot: 2}},
		"only its last work is known": {ledger.Evidence{Jobs: two, LastWorked: minute(45), Reason: "idle"}, 0, ledger.Waste{Boot: 2, Idle: 15}},
	} {
		e := machine("i-1", noon)
		e.Hourly, e.HoldOnFailure = new(60.0), c.hold
		c.evidence.Terminated, c.evidence.Console = minute(60), "[  120.0] runnerctl: stage online"
		e = e.Ended(c.evidence, minute(60))
		if got := ledger.TotalsOf(&e, minute(60)).Wasted; fmt.Sprintf("%.3f", got) != fmt.Sprintf("%.3f", c.want) {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAConsolesLastLinesOutliveARollUpAndItsSecretsAreNeverStored(t *testing.T) {
	text := strings.Join([]string{
		"runnerctl: last cloning with ghs_" + strings.Repeat("hush", 9), "runnerctl: last + export HF_TOKEN=hush", `{"password": "a hush b"}`,
		"proxy http://user:hush@proxy:3128", "Authorization: Bearer hush", "run.sh --jitconfig hush", "AWS_SECRET_ACCESS_KEY = hush", strings.Repeat("hush+/", 10),
		"runnerctl: usage GPU 80%/40% busy, peak 2.0/2.0 of 22.5 GiB; CPU 96%; memory peak 9.1 of 15.4 GiB; disk peak 31 of 116 GiB",
		"runnerctl: ended reason=boot-failed detail=curl https://x.example/?token=hush", "No space left on device",
	}, "\n")
	b := newBook(t)
	b.record(minute(30), ledger.Closed, machine("i-1", noon).Ended(ledger.Evidence{Console: text}, minute(30)))
	b.rollUp(noon.Add(day))
	for key, data := range b.Objects() {
		if strings.Contains(string(data), "hush") {
			t.Errorf("%s holds a secret: %s", key, data)
		}
	}
	found, _, err := b.open().Find(t.Context(), noon.Add(day), func(e *ledger.Entry) bool { return e.ID == "i-1" })
	b.must(err)
	if c := found[0].End.Console; len(c.Lines) != 11 || c.Lines[10] != "No space left on device" || c.GuardReason != "boot-failed" {
		t.Errorf("the console is %+v", c)
	}
	near(t, "the GPUs' load", *found[0].End.GPUPercent, 60)
}
