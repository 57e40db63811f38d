package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/input"
)

// inputsVariable holds the action's inputs as one JSON object, so that no
// input is ever pasted into a script or seen on a command line.
const inputsVariable = "RUNNERCTL_ACTION_INPUTS"

// modes are the commands that the action offers.
var modes = []string{"start", "stop", "reconcile", "list", "status", "why", "report", "hold", "extend", "drain", "exec", "time-left", "doctor"}

// aliases are other tools' names for our inputs. Actions only warns about an
// input that it does not know, so without them a setting would silently vanish.
var aliases = map[string]string{
	"ec2-instance-type": "instance-type",
	"ec2-image-id":      "image",
	"ec2-instance-id":   "instance-id",
	"subnet-id":         "subnet",
	"security-group-id": "security-group",
	"aws-resource-tags": "tags",
	"iam-role-name":     "instance-profile",
	"market-type":       "market",

	"ec2-volume-size":    "disk-size",
	"ec2-volume-type":    "disk-type",
	"run-runner-as-user": "runner-user",
}

// actionInputs are the inputs that have a value, by the name of their flag.
type actionInputs map[string]actionInput

type actionInput struct {
	spelling string // the name that the workflow used
	value    string
}

func (a *app) actionCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "action",
		Short:  "Run the command that the action's inputs describe",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			inputs, err := readInputs(os.Getenv(inputsVariable))
			if err != nil {
				return input.Mistake(err)
			}
			// It holds secrets, which no command that we start may inherit.
			if err := os.Unsetenv(inputsVariable); err != nil {
				return err
			}
			mode, err := inputs.mode()
			if err != nil {
				return input.Mistake(err)
			}
			chosen, _, err := cmd.Root().Find([]string{mode})
			if err != nil {
				return err
			}
			isFlag := func(name string) bool { return chosen.Flags().Lookup(name) != nil }
			// Other modes only warn, since a stop that is refused leaves a machine running.
			if mode == "start" || mode == "doctor" {
				if err := errors.Join(inputs.translate(), inputs.refuseUnknown(isFlag)); err != nil {
					return input.Mistake(err)
				}
			}
			for _, name := range slices.Sorted(maps.Keys(inputs)) {
				if name != "mode" && !isFlag(name) {
					a.warn(fmt.Sprintf("input %s is ignored: mode %s does not take it", inputs[name].spelling, mode))
				}
			}
			a.inputs = inputs
			return exitStatus(a.run(cmd.Context(), []string{mode}))
		},
	}
}

func readInputs(document string) (actionInputs, error) {
	var given map[string]json.RawMessage
	if json.Unmarshal([]byte(document), &given) != nil {
		return nil, errors.New(inputsVariable + " is not a JSON object: this command is for action.yml to call")
	}
	inputs := actionInputs{}
	for _, spelling := range slices.Sorted(maps.Keys(given)) {
		var value string
		if json.Unmarshal(given[spelling], &value) != nil {
			value = string(given[spelling]) // a bare number or boolean
		}
		name := strings.ToLower(spelling)
		if err := inputs.set(cmp.Or(aliases[name], name), actionInput{spelling, value}); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// set gives a setting its value, unless that is empty.
func (inputs actionInputs) set(name string, given actionInput) error {
	if !isSet(given.value) {
		return nil
	}
	if other, twice := inputs[name]; twice && other.value != given.value {
		return fmt.Errorf("inputs %s and %s are the same setting, with different values: keep only %s", other.spelling, given.spelling, name)
	}
	inputs[name] = given
	return nil
}

func (inputs actionInputs) mode() (string, error) {
	given, ok := inputs["mode"]
	if !ok {
		return "", errors.New("input mode is missing: give one of " + strings.Join(modes, ", "))
	}
	mode, err := input.Choice(given.value, modes...)
	if err != nil {
		return "", fmt.Errorf("input mode: %w", err)
	}
	return mode, nil
}
