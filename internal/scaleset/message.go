package scaleset

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// A Message is news of a set's jobs. It can be late, repeated, lost or untrue.
type Message struct {
	ID         int64
	Statistics *Statistics // nil if it came without
	Jobs       []Job
	// Unreadable is what was left out of Jobs. The message must be acknowledged all the same, or it blocks the rest.
	Unreadable error
}

// Event is what has happened to a job. GitHub may send others too.
type Event string

// The events.
const (
	Available Event = "JobAvailable"
	Assigned  Event = "JobAssigned"
	Started   Event = "JobStarted"
	// Completed without a runner is a cancel, or GitHub withdrawing the job in order to assign it again.
	Completed Event = "JobCompleted"
)

// Job is one event of one job.
type Job struct {
	Event      Event  `json:"messageType"`
	ID         string `json:"jobId"` // not the REST API's
	RequestID  int64  `json:"runnerRequestId"`
	Name       string `json:"jobDisplayName"`
	Owner      string `json:"ownerName"`
	Repository string `json:"repositoryName"`
	RunID      int64  `json:"workflowRunId"`
	RunnerName string `json:"runnerName"`
	Result     string `json:"result"`

	Queued     Time `json:"queueTime"`
	AssignedAt Time `json:"scaleSetAssignTime"`
	StartedAt  Time `json:"runnerAssignTime"`
	Finished   Time `json:"finishTime"`
}

// Time is zero where GitHub gives none. It writes that as the year 1, with or without a zone.
type Time struct{ time.Time }

// UnmarshalJSON implements json.Unmarshaler.
func (t *Time) UnmarshalJSON(data []byte) error {
	if t.Time.UnmarshalJSON(data) != nil || t.Year() <= 1 {
		t.Time = time.Time{}
	}
	return nil
}

type messageJSON struct {
	MessageID   int64
	MessageType string
	Statistics  *Statistics
	Body        string
}

func (j messageJSON) message() *Message {
	m := &Message{ID: j.MessageID, Statistics: j.Statistics}
	if j.MessageType != "RunnerScaleSetJobMessages" {
		m.Unreadable = fmt.Errorf("its type is %.80q", j.MessageType)
		return m
	}
	items, err := decode[[]json.RawMessage]([]byte(j.Body), nil)
	m.Unreadable = err
	for _, item := range items {
		if job, err := decode[Job](item, nil); err == nil {
			m.Jobs = append(m.Jobs, job)
		} else {
			m.Unreadable = errors.Join(m.Unreadable, err)
		}
	}
	return m
}
