package provision

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var allOfGitHub = sandbox.Match{Service: sandbox.GitHub}

// failBetween injects the fault for that span, counted from now.
func (r *rig) failBetween(from, to time.Duration, m sandbox.Match, f sandbox.Fault) {
	begin := func() { time.AfterFunc(to-from, r.Inject(m, f)) }
	if from == 0 {
		begin()
	} else {
		time.AfterFunc(from, begin)
	}
}

// failWithin is fail, for a launch that may take only so much simulated time.
func (r *rig) failWithin(limit time.Duration, words ...string) error {
	r.t.Helper()
	began := time.Now()
	_, err := r.fail(words...)
	if took := time.Since(began); took > limit {
		r.t.Errorf("it failed after %s, want %s at most\n%s", took, limit, r.log())
	}
	return err
}

func TestAFaultOfEC2sOwnMovesTheLaunchToTheNextRegionAndIsNotTheCallersToFix(t *testing.T) {
	for _, fault := range []sandbox.Fault{
		{Status: 503}, {Status: 500, Code: "NovelFault"}, {Status: 429, Code: "NovelThrottle"}, {Code: "RequestLimitExceeded"}, {Drop: true},
	} {
		t.Run(fmt.Sprint(fault.Status, fault.Code), func(t *testing.T) {
			inSandbox(t, func(t *testing.T, r *rig) {
				r.opts.Regions = []string{"us-east-1", "us-east-2"}
				r.Inject(sandbox.Match{Op: "RunInstances", Region: "us-east-1"}, fault)
				m := r.launch()
				wantSame(t, "region", m.Launch().Region, "us-east-2")
				r.wantJust(m)

				r.Inject(runInstances, fault)
				_, err := r.fail("in us-east-1", "in us-east-2", fault.Code)
				wantSame(t, "the caller's to fix", input.IsMistake(err), false)
			})
		})
	}
}

func TestAnOutageOfTenSecondsOnlyDelaysALaunch(t *testing.T) {
	for name, m := range map[string]sandbox.Match{
		"GitHub": allOfGitHub, "registration": {Op: "GenerateJITConfig"}, "EC2": {Service: sandbox.EC2}, "SSM": {Service: sandbox.SSM},
		"the launch call": runInstances, "the count of machines": {Op: "DescribeInstances"},
	} {
		for _, fault := range []sandbox.Fault{{Status: 503}, {Drop: true}} {
			t.Run(fmt.Sprint(name, " ", fault.Status), func(t *testing.T) {
				inSandbox(t, func(_ *testing.T, r *rig) {
					r.opts.MaxMachines = 1
					r.failBetween(0, 10*time.Second, m, fault)
					r.wantJust(r.launch())
				})
			})
		}
	}
}

func TestALongOutageEndsTheLaunchAndABadTokenDoesSoAtOnce(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Inject(allOfGitHub, sandbox.Fault{Status: 503})
		wantSame(t, "the caller's to fix", input.IsMistake(r.failWithin(70*time.Second, "503")), false)
		r.wantSaid(progress.Warning, "still trying")
	})
	inSandbox(t, func(t *testing.T, r *rig) {
		r.RevokeToken(sandbox.Token)
		wantSame(t, "the caller's to fix", input.IsMistake(r.failWithin(0, "401")), true)
	})
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.Inject(allOfGitHub, sandbox.Fault{Status: 503})
		r.opts.InstanceTypes = []string{"g5.xlrage"}
		_ = r.failWithin(5*time.Second, "g5.xlrage")
	})
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.Inject(allOfGitHub, sandbox.Fault{Status: 503})
		_, _ = r.interrupt(after(10 * time.Second))
	})
}

func TestAnOutageAtTheBootTimeoutCostsNoMachine(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.BootTimeout = bootTime + 5*time.Second
		r.failBetween(bootTime-5*time.Second, bootTime+20*time.Second, allOfGitHub, sandbox.Fault{Status: 503})
		r.wantJust(r.launch())
	})
}

func TestTheQuotaOfAMachineThatIsShuttingDownIsWaitedFor(t *testing.T) {
	withRoomForOne := func(shutdown time.Duration, test func(*testing.T, *rig)) {
		inWorld(t, sandbox.Options{ShutdownFor: shutdown}, func(t *testing.T, r *rig) {
			r.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 4)
			test(t, r)
		})
	}
	const sandboxDefault = 90 * time.Second
	withRoomForOne(sandboxDefault, func(_ *testing.T, r *rig) {
		last := r.launch()
		last.Terminate()
		r.launch()
		r.wantSaid(progress.Phase, last.ID+" is shutting down")
	})
	withRoomForOne(sandboxDefault, func(t *testing.T, r *rig) { // and so a bad GPU can be replaced
		r.boots = []sandbox.Boot{lingeringBadGPU}
		r.wantJust(r.launch())
		wantSame(t, "machines", len(r.Instances()), 2)
	})
	withRoomForOne(sandboxDefault, func(t *testing.T, r *rig) { // another region is quicker
		r.launch().Terminate()
		r.opts.Regions = []string{"us-east-1", "us-east-2"}
		wantSame(t, "region", r.launch().Launch().Region, "us-east-2")
	})
	withRoomForOne(time.Second, func(t *testing.T, r *rig) { // it is gone just after the refusal
		r.launch().Terminate()
		r.Inject(sandbox.Match{Op: "GetServiceQuota"}, sandbox.Fault{Delay: 2 * time.Second})
		wantSame(t, "attempts", len(r.succeed().Attempts), 2)
	})
	withRoomForOne(time.Hour, func(_ *testing.T, r *rig) {
		r.launch().Terminate()
		_ = r.failWithin(16*time.Minute, "for 15m", "leaves no room")
	})
	withRoomForOne(sandboxDefault, func(_ *testing.T, r *rig) { // the holder is running, and the ended one has another quota
		r.launch()
		r.AddMachine(sandbox.MachineSpec{Market: sandbox.Spot}).Terminate()
		_ = r.failWithin(0, "leaves no room")
	})
}

func TestAReservationWhoseMachineIsShuttingDownIsWaitedFor(t *testing.T) {
	inWorld(t, sandbox.Options{ShutdownFor: 90 * time.Second}, func(t *testing.T, r *rig) {
		r.opts.Reservations = []string{r.AddReservation(sandbox.Reservation{})}
		r.launch().Terminate()
		wantSame(t, "reservation", r.launch().Launch().Reservation, r.opts.Reservations[0])
		r.wantSaid(progress.Phase, "is shutting down")
	})
}

func TestCapacityTimeoutWaitsForRoomUnderMaxMachines(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		other := r.AddMachine(sandbox.MachineSpec{})
		r.opts.MaxMachines = 1
		_ = r.failWithin(0, "--max-machines 1", "--capacity-timeout")

		r.opts.CapacityTimeout = 2 * time.Minute
		_ = r.failWithin(2*time.Minute, "--max-machines 1", "wait longer")
		_, problems := Check(t.Context(), r.opts)
		wantSame(t, "problems and writes", len(problems)+len(r.Calls().Writes()), 0)

		time.AfterFunc(time.Minute, other.Terminate)
		r.launch()
		wantSame(t, "launched after the other's end", r.Calls().Writes().Where(runInstances)[0].Time.Before(other.Ending().At), false)
	})
}

func TestLaunchesThatWaitUnderMaxMachinesAllGetTheirTurn(t *testing.T) {
	inWorld(t, sandbox.Options{Latency: 50 * time.Millisecond, PendingFor: 5 * time.Second}, func(t *testing.T, r *rig) {
		r.opts.MaxMachines, r.opts.Count, r.opts.CapacityTimeout = 2, 2, time.Hour
		results := make(chan launch.Result)
		for range 3 {
			go func() {
				result, err := r.startWith(t.Context())
				if err != nil {
					t.Error(err)
				}
				results <- result
			}()
		}
		for range 3 {
			result := <-results
			wantSame(t, "machines given, and live", []int{len(result.Machines), len(r.Live())}, []int{2, 2})
			for _, m := range result.Machines {
				r.Instance(m.ID).Terminate()
			}
		}
	})
}

// useSession gives the launch temporary keys that EC2 rejects after life. It states their expiry if told to.
func (r *rig) useSession(t *testing.T, life time.Duration, stated bool) {
	t.Helper()
	r.opts.Cloud = r.cloudClient(r.Transport(), credentials.NewStaticCredentialsProvider(sandbox.AccessKeyID, sandbox.SecretKey, "session"))
	time.AfterFunc(life, func() { r.Inject(sandbox.Match{Service: sandbox.EC2}, sandbox.Fault{Code: "RequestExpired"}) })
	t.Setenv("AWS_ACCESS_KEY_ID", sandbox.AccessKeyID)
	t.Setenv("AWS_CREDENTIAL_EXPIRATION", "")
	if stated {
		t.Setenv("AWS_CREDENTIAL_EXPIRATION", `"`+r.Now().Add(life).UTC().Format("2006-01-02T15:04:05.000Z")+`"`)
	}
}

func TestTheWaitForCapacityStopsWhileTheCredentialsStillAllowARollback(t *testing.T) {
	withCapacityAfter := func(d time.Duration, test func(*testing.T, *rig)) {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.CapacityTimeout = 2 * time.Hour
			time.AfterFunc(d, r.Refuse(sandbox.Refusal{}))
			test(t, r)
		})
	}
	withCapacityAfter(58*time.Minute, func(t *testing.T, r *rig) {
		r.useSession(t, time.Hour, false)
		_ = r.failWithin(46*time.Minute, "for 45m", "credentials may expire", "role-duration-seconds")
		r.wantSaid(progress.Warning, "--capacity-timeout is cut to 45m")
	})
	withCapacityAfter(44*time.Minute, func(t *testing.T, r *rig) {
		r.useSession(t, time.Hour, false)
		r.boots = []sandbox.Boot{{Never: true}}
		_, _ = r.fail("did not come online")
	})
	withCapacityAfter(70*time.Minute, func(t *testing.T, r *rig) {
		r.useSession(t, 3*time.Hour, true)
		r.launch()
		wantSame(t, "warned", r.said(progress.Warning, "credentials"), false)
	})
	withCapacityAfter(70*time.Minute, func(t *testing.T, r *rig) { // keys that never expire
		r.launch()
		wantSame(t, "warned", r.said(progress.Warning, "credentials"), false)
	})
}

func TestABootThatWouldOutlastTheCredentialsIsRolledBackInTime(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.useSession(t, 5*time.Minute, true)
		r.boots = []sandbox.Boot{{Never: true}}
		_, _ = r.fail("given up while it could still be rolled back")
		wantSame(t, "machines made", len(r.Instances()), 1)
	})
}
