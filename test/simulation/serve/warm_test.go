package serve

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestAWarmMachineTakesAJobAtOnceAndIsReplaced(t *testing.T) {
	play(t, func(w *world) {
		p := w.serve()
		w.wait(3 * time.Hour)
		expect(w, "machines after three idle hours", len(w.Instances()), 1)

		j := w.queue("gpu", 1, maxLifetime-time.Minute)[0]
		w.wait(bootTime + 2*step)
		expect(w, "the wait", j.waited(), step)
		expect(w, "idle machines", len(w.idle("gpu")), 1)

		p.kill()
		w.wait(idleTimeout + time.Minute)
		expect(w, "idle machines without serve", len(w.idle("gpu")), 0)
		w.waitForJobs(maxLifetime)
		expect(w, "the job, which outlasted serve", j.Conclusion(), sandbox.Success)
	}, gpu(3, 1))
}

func TestNoMachineStaysWarmForMoreThanTwelveHours(t *testing.T) {
	play(t, func(w *world) {
		w.watch = 5 * time.Minute
		w.serve()
		w.wait(longestWarm + 5*time.Minute)
		first := w.Instances()[0]
		if !first.Ended() || first.Ending().At.Sub(w.began) < longestWarm-idleTimeout {
			t.Errorf("the first machine's ending is %+v", first.Ending())
		}
		expect(w, "machines", len(w.Instances()), 2)
		expect(w, "idle machines", len(w.idle("gpu")), 1)
	}, gpu(3, 1))
}

func TestMachinesAreWarmOnlyInTheirHours(t *testing.T) {
	night := gpu(3, 2)
	night.WarmHours = must(input.WeeklyHours("Fri 23:00-03:00 Europe/Berlin; Sat 05:00-06:00 Europe/Berlin")) // it is 01:00 there
	play(t, func(w *world) {
		w.serve()
		w.wait(2 * time.Hour)
		expect(w, "warm at 03:00", len(w.idle("gpu")), 2)
		w.wait(idleTimeout + step)
		expect(w, "machines an idle timeout later", len(w.live("gpu")), 0)
		w.wait(2*time.Hour - idleTimeout - 2*step)
		expect(w, "machines launched before 05:00", len(w.Instances()), 2)
		w.wait(bootTime + 3*step)
		expect(w, "warm after 05:00", len(w.idle("gpu")), 2)
	}, night)
}

func TestTheDeadlineMovesOnlyOnceTheScheduleHas(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(10 * time.Minute)
		m := w.live("gpu")[0]
		deadline := m.Tag(cloud.TagDeadline)
		w.Deny("scheduler:UpdateSchedule")
		w.waitFor("its lease has run out", idleTimeout+step, m.Ended)
		expect(w, "its deadline", m.Tag(cloud.TagDeadline), deadline)
		if len(w.lines("lease not renewed")) == 0 {
			t.Error("the log does not say why")
		}
	}, gpu(3, 1))
}

func TestAJobThatStartsUnheardGetsNoRenewal(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(10 * time.Minute)
		m := w.live("gpu")[0]
		w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{LoseMessages: true})
		w.queue("gpu", 1, time.Hour)
		w.wait(step)
		deadline := m.Tag(cloud.TagDeadline)
		w.wait(50 * time.Minute)
		expect(w, "its deadline", m.Tag(cloud.TagDeadline), deadline)
	}, gpu(3, 1))
}
