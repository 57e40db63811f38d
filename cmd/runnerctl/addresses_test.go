package main

import (
	"net/netip"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

type addressDocument struct {
	Machines []struct {
		Private string `json:"private_ip"`
		Public  string `json:"public_ip"`
	}
}

func TestStartAndListGiveAMachinesAddresses(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	for flag, public := range map[string]bool{"--public-ip=true": true, "--public-ip=false": false} {
		t.Run(flag, func(t *testing.T) {
			w := newWorld(t, sandbox.Options{})
			subnet := w.AddSubnet(sandbox.Subnet{Route: sandbox.NATGateway})
			// A real boot outlasts the first look at the machine, and only a look can show a public address.
			w.AfterNext(sandbox.Match{Op: "RunInstances"}, func(sandbox.Call) {
				w.AfterNext(sandbox.Match{Op: "DescribeInstances"}, func(sandbox.Call) {
					w.AfterNext(sandbox.Match{Op: "DescribeInstances"}, func(sandbox.Call) { w.Live()[0].Boot(sandbox.Boot{}) })
				})
			})
			started := decoded[addressDocument](t, invoke(t, exitDone, "start", "--engine", "ec2", "--subnet", subnet, flag, "--json").stdout).Machines[0]
			if private, err := netip.ParseAddr(started.Private); err != nil || !private.IsPrivate() || (started.Public != "") != public {
				t.Fatalf("start gave %+v", started)
			}
			if listed := decoded[addressDocument](t, invoke(t, exitDone, "list", "--json").stdout).Machines[0]; listed != started {
				t.Errorf("list gave %+v, and start %+v", listed, started)
			}
			shown := started.Private
			if public {
				shown = started.Public
			}
			mustContain(t, invoke(t, exitDone, "list").stdout, "; "+shown+";")
		})
	}
}
