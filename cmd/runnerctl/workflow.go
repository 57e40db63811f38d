package main

import (
	"os"
	"strconv"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/runner"
)

// What action.yml and runner.yml know about the job, and its environment does not say.
const (
	cellsVariable     = "RUNNERCTL_ACTION_CELLS"
	delegatedVariable = "RUNNERCTL_ACTION_DELEGATED"
)

// workflow returns the job that this process is part of, and a zero one outside a workflow.
func (c *connection) workflow() launch.Workflow {
	id, idErr := strconv.ParseInt(os.Getenv("GITHUB_RUN_ID"), 10, 64)
	repo, repoErr := input.Repository(os.Getenv("GITHUB_REPOSITORY"))
	if idErr != nil || repoErr != nil {
		return launch.Workflow{}
	}
	attempt, err := strconv.Atoi(os.Getenv("GITHUB_RUN_ATTEMPT"))
	if err != nil {
		attempt = 1
	}
	run := runner.RunRef{Repo: runner.NewScope(c.server.Host, repo.Owner, repo.Name), ID: id}
	cells, _ := strconv.Atoi(os.Getenv(cellsVariable)) // 0 is unknown
	return launch.Workflow{
		Run: run, Attempt: attempt, RunnerName: os.Getenv("RUNNER_NAME"),
		Cells: cells, Delegated: os.Getenv(delegatedVariable) == "true",
	}
}
