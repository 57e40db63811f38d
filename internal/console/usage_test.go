package console

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAUsageLineGivesItsFiguresAndReadsBackTheSame(t *testing.T) {
	const rest = "CPU 96%; memory peak 9.1 of 15.4 GiB; disk peak 31 of 116 GiB"
	with := func(gpus ...GPUUsage) *Usage {
		return &Usage{GPUs: gpus, CPUPercent: new(96.0), Memory: Peak{new(9.1), new(15.4)}, Disk: Peak{new(31.0), new(116.0)}}
	}
	busy, unused := GPUUsage{new(10.0), Peak{new(2.0), new(22.5)}}, GPUUsage{new(0.0), Peak{new(0.0), new(22.5)}}
	split := GPUUsage{Memory: busy.Memory}
	for line, want := range map[string]*Usage{
		rest: with(),
		"GPU 10% busy, peak 2.0 of 22.5 GiB; " + rest:                                       with(busy),
		"GPU 10%/0% busy, peak 2.0/0.0 of 22.5 GiB; " + rest:                                with(busy, unused),
		"GPU unknown/0% busy, peak 2.0/0.0 of 22.5 GiB; " + rest:                            with(split, unused),
		"GPU load unknown, peak 2.0/2.0 of 22.5 GiB; " + rest:                               with(split, split),
		"GPU unknown; " + rest:                                                              with(GPUUsage{}),
		"CPU unknown; memory peak unknown of unknown GiB; disk peak unknown of unknown GiB": {},
	} {
		got := Parse("[  9.5] runnerctl: usage " + line + "\r\n").Usage
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", line, diff)
		} else if got.String() != line {
			t.Errorf("%q reads back as %q", line, got)
		}
	}
}

func TestTheLastWholeUsageLineCounts(t *testing.T) {
	const rest = "; memory peak 9.1 of 15.4 GiB; disk peak 31 of 116 GiB\n"
	got := Parse("runnerctl: usage CPU 1%" + rest + "runnerctl: usage CPU 2%" + rest + "runnerctl: usage CPU 3%; memory pe").Usage
	if got == nil || *got.CPUPercent != 2 {
		t.Errorf("got %v", got)
	}
	if got := Parse("runnerctl: stage online\n").Usage; got != nil {
		t.Errorf("a console with no such line gives %v", got)
	}
}

func TestAFigureThatAJobMadeUpIsUnknownUnlessItCouldBeTrue(t *testing.T) {
	got := Parse("runnerctl: usage GPU 101% busy, peak NaN of -1 GiB; CPU <b>; memory peak Inf of 1e9 GiB; disk peak 0x1 of 1_0 GiB").Usage
	if diff := cmp.Diff(&Usage{GPUs: []GPUUsage{{}}}, got); diff != "" {
		t.Error(diff)
	}
}
