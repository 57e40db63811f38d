package main

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/report"
)

// machineJSON is what every --json report says of a machine.
type machineJSON struct {
	ID           string       `json:"id"`
	Region       string       `json:"region"`
	Zone         string       `json:"zone"`
	InstanceType string       `json:"instance_type"`
	Market       cloud.Market `json:"market"`
	State        cloud.State  `json:"state"`
	PrivateIP    string       `json:"private_ip,omitempty"`
	PublicIP     string       `json:"public_ip,omitempty"`
	Scope        string       `json:"scope,omitempty"`
	Runner       string       `json:"runner,omitempty"`
	Label        string       `json:"label,omitempty"`
	Run          string       `json:"run,omitempty"`
	Created      time.Time    `json:"created"`
	Deadline     time.Time    `json:"deadline,omitzero"`
	HoldUntil    time.Time    `json:"hold_until,omitzero"`
	Drain        time.Time    `json:"drain,omitzero"`
}

func newMachineJSON(m cloud.Machine) machineJSON {
	return machineJSON{
		ID: m.ID, Region: m.Region, Zone: m.Zone, InstanceType: m.Type, Market: m.Market, State: m.State,
		PrivateIP: m.PrivateIP, PublicIP: m.PublicIP, Scope: m.Scope, Runner: m.Runner, Label: m.Label, Run: m.Run.String(),
		Created: m.Created, Deadline: m.Deadline, HoldUntil: m.HoldUntil, Drain: m.Drain,
	}
}

// costJSON is in US dollars; null is unknown.
type costJSON struct {
	Hourly *float64 `json:"hourly_usd"`
	SoFar  *float64 `json:"cost_usd"`
	Wasted *float64 `json:"wasted_usd"`
}

func newCostJSON(c cloud.Cost) costJSON {
	return costJSON{report.Rounded(c.Hourly), report.Rounded(c.SoFar), report.Rounded(c.Wasted)}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// errorTexts lists joined errors one by one, and is never null in JSON.
func errorTexts(errs ...error) []string {
	texts := []string{}
	for _, err := range report.Errors(errs...) {
		texts = append(texts, err.Error())
	}
	return texts
}

// remarksJSON closes every report.
type remarksJSON struct {
	Notes  []string `json:"notes"`
	Errors []string `json:"errors"`
}

func newRemarksJSON(notes []string, errs ...error) remarksJSON {
	return remarksJSON{append([]string{}, notes...), errorTexts(errs...)}
}
