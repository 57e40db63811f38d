package shell

import (
	"bytes"
	"errors"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOutputAndStatusSurviveAnySplitIntoMessages(t *testing.T) {
	m := newMarkers()
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{"a", "\n", "\x00", "@", "@end-", m.end[:len(m.end)-1] + "!", m.begin})
		want := strings.Join(rapid.SliceOf(pieces).Draw(t, "output"), "")
		stream := []byte("\nStarting session with SessionId: s\n" + m.begin + want + m.end + "075\n\nExiting session with sessionId: s.\n\n")
		var got bytes.Buffer
		output := &commandOutput{to: &got, markers: m}
		for message := range slices.Chunk(stream, rapid.IntRange(1, 80).Draw(t, "size")) {
			_, _ = output.Write(message)
		}
		if status, err := output.finish(); status != 75 || err != nil || got.String() != want {
			t.Fatalf("got %q with status %d and %v, want %q", &got, status, err, want)
		}
	})
}

func TestASessionThatIsCutShortIsNoSuccess(t *testing.T) {
	m := newMarkers()
	for stream, want := range map[string]string{m.begin + "half @": "half @", m.begin + "all" + m.end + "00": "all"} {
		var got bytes.Buffer
		output := &commandOutput{to: &got, markers: m}
		_, _ = output.Write([]byte(stream))
		if _, err := output.finish(); !errors.Is(err, errCutShort) || got.String() != want {
			t.Errorf("%q gave %q and %v", stream, &got, err)
		}
	}
}

func TestAWordReachesTheMachineAsItWasGiven(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs sh")
	}
	words := []string{"", "a b", "it's", `"$(id)" $HOME`, "`id`", "{{ssm:/secret}}", "{{{x}}}", "one\ntwo", `\`, "*", "é"}
	command, err := NewCommand(append([]string{"printf", "%s|"}, words...))
	if err != nil || strings.Contains(command.quoted, "{{") {
		t.Fatalf("%v, or SSM would fill in a parameter: %s", err, command.quoted)
	}
	if got, err := exec.Command("sh", "-c", command.quoted).Output(); err != nil || string(got) != strings.Join(words, "|")+"|" {
		t.Errorf("got %q and %v", got, err)
	}
}
