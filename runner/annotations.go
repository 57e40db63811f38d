package runner

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// Signs are the endings that a job's annotations mention. Several can be set.
//
// They are the weakest evidence: some tokens cannot read them, the runner drops
// all after a step's tenth, and a job can write its own. So they may decide that
// job's retry, or lift the hold after its failure, and nothing else about a machine.
type Signs struct {
	RunnerLost  bool // it went silent, or was shut down under the job
	Deadline    bool
	Stall       bool
	SpotNotice  bool
	Resume      bool // the job asked to be resumed
	StepFailed  bool // a step exited with a code other than 75
	DiskFull    bool
	OutOfMemory bool
	Cancelled   bool // by a person, or by a newer run
	TimedOut    bool
}

var exitCode = regexp.MustCompile(`process completed with exit code (\d+)\.`)

// Add takes in one annotation, whose level is "failure", "warning" or "notice".
func (s *Signs) Add(level, message string) {
	message = strings.ToLower(message)
	mark := func(sign *bool, phrases ...string) {
		for _, phrase := range phrases {
			*sign = *sign || strings.Contains(message, phrase)
		}
	}
	switch level {
	case "warning":
	case "notice": // from our job-completed hook
		mark(&s.Resume, "the job asked to be resumed")
		mark(&s.SpotNotice, "ec2 gave notice that it takes this spot machine back")
	default:
		mark(&s.RunnerLost, "lost communication with the server", "runner has received a shutdown signal")
		mark(&s.Deadline, "the machine reached its deadline")
		mark(&s.Stall, "the job used no cpu or gpu")
		mark(&s.DiskFull, "no space left on device", "the machine ran out of disk space")
		mark(&s.OutOfMemory, "the job ran out of memory", "runnerctl: out of memory")
		mark(&s.Cancelled, "run was canceled by", "higher priority waiting request")
		mark(&s.TimedOut, "exceeded the maximum execution time")
		if code := exitCode.FindStringSubmatch(message); code != nil {
			s.Resume = s.Resume || code[1] == "75"
			s.StepFailed = s.StepFailed || code[1] != "75"
		}
	}
}

// Annotations reads all that a job's annotations say about its end.
func (c *Client) Annotations(ctx context.Context, repo Scope, job Job) (Signs, error) {
	type message struct {
		Level string `json:"annotation_level"`
		Text  string `json:"message"`
	}
	what := call{repo, fmt.Sprintf("read the annotations of job %d of", job.ID), readChecks, repeatable}
	var signs Signs
	for number := 1; number != 0; {
		// A job is a check run with the same id.
		path := repo.path(fmt.Sprintf("/check-runs/%d/annotations?per_page=%d&page=%d", job.ID, pageSize, number))
		messages, next, err := get[[]message](ctx, c, what, path)
		if err != nil {
			return Signs{}, err
		}
		for _, m := range messages {
			signs.Add(m.Level, m.Text)
		}
		number = next
	}
	return signs, nil
}

// WithoutAnnotations tells a user what retries lose where a token cannot read a job's annotations.
const WithoutAnnotations = "With such a token, clean-up cannot see a plain `exit 75` of your own script, and does not retry it. " +
	"It still retries a spot reclaim or notice, a deadline, a killed worker, a silent runner, " +
	"and an exit 75 through `exec` or `time-left`, a few minutes later. " +
	`To see all, give an App "Checks: read", or use a classic token: a fine-grained one cannot have it.`
