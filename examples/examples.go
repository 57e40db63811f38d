// Package examples holds the files that `runnerctl init` writes, so that
// what the docs show and what init writes are the same files.
package examples

import _ "embed" // for the workflows

// The names that the workflows get in .github/workflows.
const (
	GPUFile     = "gpu.yml"
	CleanupFile = "runnerctl-cleanup.yml"
	ReportFile  = "runnerctl-report.yml"
)

// GPU starts a machine, runs a job on it and ends it.
//
//go:embed gpu.yml
var GPU string

// Cleanup reconciles on a schedule.
//
//go:embed cleanup.yml
var Cleanup string

// Report sums up last week's ledger, each Monday.
//
//go:embed report.yml
var Report string

// Pools is a first pools file.
//
//go:embed serve/runnerctl.yml
var Pools string

// PoolJob runs a job in that file's pool.
//
//go:embed serve/gpu.yml
var PoolJob string
