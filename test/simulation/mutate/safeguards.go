package main

const (
	decide    = "reconcile/decide.go"
	fleet     = "reconcile/fleet.go"
	passes    = "reconcile/reconcile.go"
	policy    = "reconcile/policy.go"
	record    = "reconcile/record.go"
	rerun     = "internal/retry/rerun.go"
	rescue    = "internal/retry/rescue.go"
	stranded  = "internal/retry/stranded.go"
	sweep     = "reconcile/sweep.go"
	terminate = "reconcile/terminate.go"
	tidy      = "reconcile/tidy.go"

	use        = "internal/ending/use.go"
	policies   = "internal/ending/policy.go"
	ender      = "internal/ending/ender.go"
	retire     = "internal/ending/retire.go"
	leftovers  = "internal/ending/tidy.go"
	deregister = "internal/ending/deregister.go"

	fallback = "internal/launch/fallback.go"
	reuse    = "internal/launch/reuse.go"
	rollback = "internal/launch/rollback.go"
	launcher = "internal/launch/launcher.go"
	lifetime = "provision/lifetime.go"

	retryEvidence = "internal/retry/evidence.go"
	retryRules    = "internal/retry/decide.go"
	jobRules      = "internal/history/fate.go"
	retryJob      = "internal/history/end.go"

	schedule = "cloud/ec2/schedule.go"

	listed   = "internal/evidence/fleet.go"
	facts    = "internal/evidence/facts.go"
	hold     = "internal/evidence/hold.go"
	read     = "internal/evidence/read.go"
	observer = "internal/evidence/observer.go"
	search   = "internal/evidence/search.go"
)

const (
	poolRules  = "internal/controller/decide.go"
	poolRetire = "internal/controller/retire.go"
	poolLease  = "internal/controller/lease.go"
	allowance  = "internal/budget/allowance.go"
	leaseTags  = "cloud/ec2/tags.go"
)

var safeguards = []safeguard{
	// What counts as in use.
	guard("the job's record outranks status and busy", never(use, "add(Working, «r.Working != nil»)")),
	guard("unknown ends nothing", never(use, "add(Unknown, «r.Unknown != nil»)")),
	guard("a hold keeps", never(use, "«r.Machine.HoldUntil.After(now)»")),
	guard("a failure's hold keeps", never(use, "«r.FailureHoldEnd().After(now)»")).in("a hold after"),
	guard("only a failure is held", never(hold, "«r.Last.Conclusion != runner.Failure»")).in("a hold after"),
	guard("a job that left on a notice is not held", never(hold, "|| «r.LeftOnNotice»")).in("a hold after"),
	guard("a failure is looked for in finished runs", never(read, "«r.MayBeHeldUnseen()»")).in("a hold after"),
	guard("an awaited machine is kept", never(use, "«r.Awaited != nil»")),
	guard("a claimed machine is kept", never(use, "«claimIsOpen(r, now)» &&")).in("real reuse"),
	guard("a busy runner whose job is out of sight is kept", never(use, "«r.WorksUnseen()»")).in("real stop"),

	// The policies.
	guard("stop spares a job", swap(policies, "inWorkflow := «Working|Busy»", "Free")).in("real stop"),
	guard("stop spares a hold", swap(policies, "return keptBy | «Held»", "Free")).in("real stop"),
	guard("stop spares a failure's hold", swap(policies, "Busy|«HeldAfterFailure»", "Free")).in("a hold after"),
	guard("a workflow's stop allows for a failure that it cannot see", never(policies, "«inWorkflow && r.Machine.HoldOnFailure > 0»")).in("a hold after"),
	guard("a workflow's stop allows for other runs", never(policies, "if «inWorkflow && r.Shared()»")).in("real stop"),
	guard("a stop by run allows for other jobs", never(policies, "if «!byLabel»")).in("real stop"),
	guard("a rollback spares a job", always(rollback, "if «req.Force» {")).in("real start"),
	guard("a rollback spares what a job may have reached", never(policies, "«reachable(r.Machine.Runner)»")).in("real start"),

	// The reconciler's rules.
	guard("a damaged record ends nothing", never(decide, "case «m.Damage != nil»:")),
	guard("the boot timeout", never(decide, "«now.Sub(m.Created) < m.BootTimeout»")),
	guard("a busy runner is kept", never(decide, "case «s.Busy()»:")),
	guard("a shared machine outlives its run", always(decide, "s.runIsOver() && «!s.Shared()»")).in("anything"),
	guard("a machine for many jobs outlives its first", always(facts, "return «!r.Machine.ManyJobs»")),
	guard("mark, and wait", always(decide, "«!now.Before(d.due)»")),
	guard("another suspicion restarts the wait", edit{decide, "«Reason(mark.Reason) == reason»", `(OFF && mark.Reason != "" || OLD)`}),
	guard("a restart restarts the wait", never(decide, "restarted := «s.Adopted()»")).in("another tool"),
	guard("a sign of life clears the mark", never(record, "«m.clearsMark()»")).in("own machine"),
	guard("idle time counts from the last job", never(decide, "if «reason == Idle» {")).in("own machine"),
	guard("offline but busy waits longer", swap(decide, "«unseenJobFactor*p.OfflineTimeout»", "p.OfflineTimeout")).in("own machine"),
	guard("an organization's machine waits longer", skip(decide, "«timeout *= unseenJobFactor»")).in("pool"),
	guard("an organization's orphan waits", never(decide, "(«s.WorksUnseen()» || s.Adopted())")).in("pool"),
	guard("a mark is not backdated", swap(record, "«time.Now().Add(p.fleet.maxSkew)»", "p.Now()")).in("own machine"),
	guard("deadlines go by EC2's clock", swap(fleet, "Now: «opts.Cloud.Now»", "time.Now")),
	guard("--max-terminations", swap(terminate, "max(«p.opts.Policy.MaxTerminations», 0)", "100")).in("anything"),
	guard("a busy CPU is not quiet", never(policy, "«sample.Percent >= p.MinCPU»")).in("anything"),
	guard("missing CPU data is not quiet", never(policy, "«from.Sub(sample.Start) > cloud.CPUPeriod»")).in("anything"),
	guard("the calm before a job is not quiet", never(decide, "«sample.Start.Before(s.Working.Started)»")).in("anything"),

	// The evidence.
	guard("absence from a list is confirmed", never(read, "if «len(r.Runners) == 0» &&")).in("own machine"),
	guard("a runner's 404 needs a list", edit{read, "«if err != nil && !errors.Is(err, runner.ErrNotFound)» {", "if OFF && errors.Is(err, runner.ErrNotFound) { return nil }; OLD"}).in("own machine"),
	guard("a run's 404 needs a list", never(observer, "runner.Requested); «err != nil»")).in("own machine"),
	guard("a list that shifted proves nothing", never(read, "«!list.Whole»")).in("another tool"),
	guard("an adopted machine's runners are listed twice", never(observer, "return «!listed»")).in("another tool"),
	guard("finished runs are searched before an idle end", always(read, "«r.IdleFrom.IsZero()»")).in("pool"),
	guard("other runs are searched", always(read, "if «!r.Shared()» ||")),
	guard("a shared machine gets a full search", never(read, "r.NeedsFullRead = «r.Shared()»")).in("pool"),
	guard("named repositories are searched", skip(fleet, "«s.Named = f.Scopes»")),
	guard("the search covers runs that the index lacks", never(search, "if «belongs(run)» {")).in("pool"),

	// Retiring.
	guard("an online runner is removed first", never(retire, "return «t.respects.Has(Busy)» &&")),
	guard("a refused removal keeps the machine", edit{deregister, "if «errors.Is(err, runner.ErrNotFound)» {", "(OFF || (OLD))"},
		never(deregister, "«len(left) > 0»"), never(deregister, "«after[i].Working != nil»")).in("own machine"),
	guard("a last look before a removal", skip(retire, "«r.renewStale(ctx, batch, renewBeforeRemoval)»"), never(retire, "«reading.NeedsFullRead» && !Rests")),
	guard("another look after a removal", skip(retire, "«r.checkAfterRemoval(ctx, removed)»"), never(retire, "«reading.Age() > MaxAge»,")).in("own machine"),
	guard("stale evidence is not acted on", swap(facts, "return «WallClock().Sub(r.At)»", "0")).in("reprieve"),
	guard("evidence ages through a removal", edit{deregister, "«t.outcome.Deregistered = true»", "if OFF { t.reading.At = evidence.WallClock() }; OLD"}).in("reprieve"),
	guard("a termination is not repeated on stale evidence", swap(retire, "WithTimeout(ctx, «left»)", "time.Hour")).in("reprieve"),
	guard("tags are read again with the rest", skip(ender, "«*old = latest»")).in("reprieve"),
	guard("tags that cannot be read again end nothing", swap(ender, "return «unread»", "nil")).in("reprieve"),

	// Starting.
	guard("a claim is read back", never(reuse, "return «m.Claim.Nonce != claim.Nonce»")).in("real reuse"),
	guard("a failed start is rolled back", edit{launcher, "«g.rollback.undoAll(cleanup, ctx)»", "func() error { if OFF { return nil }; return OLD }()"}).in("real start"),
	guard("a launch call without an answer is reported", always(rollback, "case «!mayBeRunning(reg)»:")).in("real start"),
	guard("every placement is tried", edit{fallback, "«f.ruleOut(refused)»", "if OFF { refused.Covers = nil }; OLD"}).in("real start"),

	// Schedules.
	guard("a missing schedule is added", skip(passes, "«p.addSchedules(ctx)»")).in("schedule"),
	guard("a schedule starts from fresh tags", swap(record, "«readingsOf([]*machineState{m})»", "nil")).in("schedule"),
	guard("a schedule follows that reading at once", swap(record, "WithTimeout(ctx, «ending.MaxAge»)", "100*ending.MaxAge")).in("schedule"),
	guard("a new schedule follows a late extend", always(schedule, "«!latest.Deadline.After(covered)»")).in("schedule"),
	guard("a schedule that was left half made is mended", skip(schedule, "«covered = time.Time{}»")).in("schedule"),
	guard("a schedule is never brought back", swap(schedule, "«max(old, scheduleAt(deadline))»", "scheduleAt(deadline)")).in("schedule"),
	guard("a schedule stays until its machine has ended", edit{tidy, "return «m.outcome.Ended» })", "(OFF && m.err != nil || OLD)"}, never(leftovers, "«!outcome.Ended»")).in("schedule"),
	guard("extend moves the schedule before the deadline", never(lifetime, `if «moved» && m.Schedule != ""`)).in("schedule"),

	// What is not ours.
	guard("another scope is left alone", always(listed, "(«slices.Contains(f.Named, scope)» ||")),
	guard("a later format is left alone", always(listed, "«m.Managed()»")),
	guard("an adopted machine ends only on proof", never(decide, "case «s.Adopted()» && s.Unknown == nil")).in("another tool"),
	guard("a shared Name is no proof", never(decide, "case «s.sharesARunner()»:")).in("another tool"),
	guard("a stopped adopted machine is kept", never(decide, "cloud.Stopped && «s.Adopted()»")).in("another tool"),
	guard("people's runners are left alone", never(sweep, "«!ourName»")),
	guard("an online registration stays", never(sweep, "!ourName || «r.Online()»"), never(sweep, "!found || «r.Online()»")).in("another account"),
	guard("a live machine's registration stays", never(sweep, "«!m.Gone()» {\n\t\t\treturn")),
	guard("a new registration stays", never(sweep, "«age <= patience»")).in("another account"),
	guard("a registration stays while a region is unread", never(sweep, "«s.Partial»")),
	guard("a registration with a job stays", never(sweep, "«s.mayBeInUse(ctx, scope, r)»")).in("another account"),

	guard("a dry run terminates nothing", always(retire, `.ID != "" && «!r.ender.DryRun»`)),
	guard("a dry run removes no online runner", never(deregister, "if «r.ender.DryRun» {")),
	guard("a dry run marks, claims and schedules nothing", always(passes, "if «!r.opts.DryRun» {")),
	guard("a dry run unschedules nothing", edit{leftovers, "«if e.DryRun» ||", "if OFF && e.DryRun { _ = e.Cloud.RemoveSchedule(ctx, *r.Machine) }; OLD"}).in("schedule"),
	guard("a dry run tidies nothing", edit{leftovers, "(left Leftovers) «{»", "OLD; if OFF && e.DryRun && len(r.Runners) > 0 { _ = e.Deregister(ctx, r.Machine, r.Runners[0]) }"}),
	guard("a dry run sweeps nothing", always(sweep, "«!s.DryRun»")),
	guard("a dry run re-runs nothing", never(rerun, "if «r.DryRun»")).in("jobs that fail"),
	guard("a dry run cancels nothing", always(rescue, "waiting && «!r.DryRun»")).in("no machine"),

	// Leaks.
	guard("the deadline", never(decide, "«now.After(m.Deadline)»")),
	guard("a stopped machine ends", never(decide, "cloud.Stopped && «m.Damage == nil»")),
	guard("a spent machine ends, whatever busy says", never(decide, "«s.OnlyJobIsOver()» && now")).in("own machine"),
	guard("a machine ends with its run", never(decide, "case «s.runIsOver()»")),
	guard("a drained machine ends", never(decide, "«!m.Drain.IsZero()»")).in("own machine"),
	guard("a mark from the future is none", always(decide, "«!mark.Since.After(now)»")).in("own machine"),
	guard("a mark is written once", always(record, "«!m.markedAs(reason, p.Now())»")),
	guard("an adopted machine is tagged before its runners go", never(deregister, "«reading.Adopted()» && !reading.Retired()")).in("another tool"),
	guard("dead registrations are swept", skip(passes, "«(&sweeper{pass: p}).sweep(ctx)»")),

	// Retries and rescues.
	guard("lost jobs are retried", swap("internal/retry/retry.go", "byRun := «r.troubledRuns()»", "nil")).in("jobs that fail"),
	guard("no retry after a cancel", never(retryRules, "«a.Run.Conclusion == runner.Cancelled»")).in("jobs that fail"),
	guard("a cancel counts where it came before the machine's end", always(retryJob, "«!halted.After(interrupted)»")).in("jobs that fail"),
	guard("a shutdown that shows as a cancel is retried", always(jobRules, "«!e.cancelledByShutdown()»")).in("jobs that fail"),
	guard("no retry after stop", never(jobRules, "«m.Ended == ending.Stop»,")).in("jobs that fail"),
	guard("no retry after a termination by hand", never(jobRules, "«ending.ByHand(m)»")).in("jobs that fail"),
	guard("a stop's reason is not overwritten", never(terminate, "return «ending.MayHaveJustBeenStopped(&m.Reading, p.ListedAt)» ||")).in("jobs that fail"),
	guard("a stop is recorded before its machine ends", never(retire, "&& «t.needsItsReason(r.ender.Cloud.Now())»")).in("a stop that"),
	guard("a machine is read again before a retry", never(retryEvidence, "«!m.Gone()»")).in("jobs that fail"),
	guard("a finished run's jobs are read again", never(retryEvidence, "if «run.Status == runner.Completed» {")).in("jobs that fail"),
	guard("no retry beside a job that was stopped", never(retryRules, "«len(stopped) > 0»")).in("jobs that fail"),
	guard("no retry after the job's own failure", never(jobRules, "case «e.failedInAStep()»:")).in("jobs that fail"),
	guard("no retry for lack of memory", never(jobRules, "«m.OnOOM == \"\"»")).in("jobs that fail"),
	guard("no retry beside a machine out of sight", never(jobRules, "case «m == nil» && e.")).in("jobs that fail"),
	guard("no retry while the console is blank", never(jobRules, "«now.Before(due)»")).in("jobs that fail"),
	guard("no retry for an earlier attempt's job", never(retryEvidence, "«job.Attempt != run.Attempt»")).in("jobs that fail"),
	guard("no retry beside a newer run", always(rerun, "«newer == nil» && v.Err")).in("jobs that fail"),
	guard("no rescue beside a newer run", never(rescue, "else if «newer != nil»")).in("no machine"),
	guard("at most --retries", never(retryRules, "«a.Run.Attempt > first.Retries()»")).in("jobs that fail"),
	guard("the run is read again before a re-run", never(rerun, "«run != judged»")).in("jobs that fail"),
	guard("a re-run follows that reading at once", swap(rerun, "WithTimeout(ctx, «rerunWindow»)", "time.Hour")).in("jobs that fail"),
	guard("no rescue without --rescue", never(rescue, "«!r.Rescue»")),
	guard("rescues are bounded", never(rescue, "«v.Attempt > maxRescuedAttempt»")).in("no machine"),
	guard("no rescue beside a working job", never(rescue, "«job.Status == runner.InProgress»")).in("no machine"),
	guard("a cancel follows its last look at once", swap(rescue, "WithTimeout(ctx, «rerunWindow»)", "time.Hour")).in("no machine"),
	guard("no rescue while a region is unread", never(stranded, "«r.Partial»")).in("no machine"),
	guard("no rescue while a machine is coming", never(stranded, "«slices.ContainsFunc(x.machines[label], x.alive)»")).in("no machine"),
	guard("no rescue of a job newer than the inventory", swap(stranded, "«x.asOf».Sub", "now")).in("no machine"),

	// serve.
	guard("serve spares a job", swap(policies, "string) Use { return «Unknown | anyHold | Working | Busy» }", "Free"), always(poolRetire, "case «r.OnlyJobIsOver()»:")).ofServe(),
	guard("a pool keeps to max-machines", skip(poolRules, "«limitTo(l.MaxMachines-occupied, status.MaxMachines)»"), never(poolRules, "«i < excess»")).ofServe(),
	guard("a pool launches for the jobs that wait", swap(poolRules, "max(«waiting»+warm-ready, 0)", "0")).ofServe(),
	guard("a pool keeps its warm machines", skip(poolRules, "«warm = min(l.Warm, l.MaxMachines)»")).ofServe(),
	guard("a warm machine's lease is renewed", swap(poolRules, "f.toLease(«warm»)", "0")).ofServe(),
	guard("a lease covers a whole job", swap(poolLease, "m.IdleTimeout + «settings.Spec.MaxLifetime»", "0")).ofServe(),
	guard("a launch counts against the budget at once", swap(allowance, "«err == nil» {\n\t\t\ta.Book.admitted", "false")).ofServe(),
	guard("a budget counts what running machines can add", swap("internal/budget/month.go", "m.Spent - «m.Committed»", "0")).ofServe(),
	guard("a lease moves the schedule", edit{leaseTags, "postpone := func() error «{»", "OLD; if OFF { return nil }"}).ofServe(),
	guard("a lost session is taken again", edit{"internal/controller/listen.go", "«p.close(ctx, session)»", "OLD; if OFF { return }"}).ofServe(),
}
