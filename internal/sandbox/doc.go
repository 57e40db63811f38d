// Package sandbox simulates GitHub and AWS, as far as runnerctl uses them, for the tests and the demo. It speaks their
// real wire formats, so the real clients run against it, and it shares no code with what it checks. It follows their
// documentation and public reports, and has not been compared with the real services.
//
// # A world
//
//	w := sandbox.New(sandbox.Options{})            // acme/ml, four regions, nothing running
//	client := &http.Client{Transport: w.Transport()} // in-process, at w.GitHubURL() and w.AWSURL(), with sandbox.Token
//	err := w.Listen()                               // or on loopback, with w.Env(); then w.Close()
//
// The clock is the real one plus an offset: see [World.Now] and [World.Advance]. Every reply's Date header shows it.
// Nothing runs in the background; whatever has come due happens at the next access.
//
// By default it is as slow and forgetful as the real services are reported to be. The console lags, and is blank for
// five minutes after an instance's end. An instance holds its quota while it shuts down, and loses its tags 20 minutes
// after. A shutdown shows as a cancel, a carried job has no annotations, and filtered lists of runs are a minute old.
//
// # Filling it
//
//	run := w.AddRun(sandbox.RunSpec{Age: time.Hour})
//	m := w.AddMachine(sandbox.MachineSpec{Run: run, Age: time.Hour}) // format 1 tags and an online, idle runner
//	job := run.AddJob(sandbox.JobSpec{On: m.Runner()})              // or MachineSpec{Working: true}
//	m.Runner().SetBusy(false)                                       // GitHub is wrong; the job lives
//	m.Crash()                                                       // the job is dead; GitHub learns in 10 minutes
//	job.Finish(sandbox.Failure, sandbox.ExitCode(75))
//	run.Complete(sandbox.Failure)
//
// [World.AddInstance] and [World.AddRunner] add things that are not ours. Queued jobs wait for [Job.Start] or
// [World.Dispatch], and a run stays unfinished until it is told otherwise. Launched instances come online as
// [Options.Boot] says; beside another EC2, call w.Runner(name).Connect(). There is no guard: see [Instance.PowerOff].
// Each region has a default VPC, three zones, and the Deep Learning and Ubuntu images.
//
// # Making it go wrong
//
//	w.Inject(sandbox.Match{Op: "ListRunners", Page: 2}, sandbox.Fault{Status: 502, Times: 1})
//	w.Inject(sandbox.Match{Op: "RunInstances"}, sandbox.Fault{LoseReply: true, Times: 1})
//	w.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Limit: sandbox.Primary, Wait: 50 * time.Minute})
//	w.Hide("acme/ml")
//	w.Grant(sandbox.Administration, sandbox.Read)
//	w.Deny("ec2:GetConsoleOutput")
//	w.Refuse(sandbox.Refusal{Zone: "us-east-1a"})
//	w.BeforeNext(sandbox.Match{Op: "DeleteRunner"}, func(sandbox.Call) { job.Start(m.Runner()) })
//	w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{ExtraAssigned: 3})
//
// AWS's operations have their own names; GitHub's are listed in githubRoutes and setRoutes.
//
// # Reading the result
//
//	m.Ended(), m.Tag("runnerctl:ended"), m.Runner().Registered()
//	m.Ending().Working // the ground truth: a job died with it
//	m.Launch().UserData
//	w.Calls().Count(sandbox.Match{Service: sandbox.GitHub}), w.Calls().Writes()
package sandbox
