package terraform

import (
	"bufio"
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"
	tfjson "github.com/hashicorp/terraform-json"
	"github.com/samber/lo"
)

//go:embed setup/*.tf setup/policies/*.json serve/*.tf
var accountModules embed.FS

// A Module is one of those that set an account up.
type Module string

// The modules, by their folders' names.
const (
	Setup Module = "setup"
	Serve Module = "serve"
)

const (
	lockFile    = ".terraform.lock.hcl"
	importsFile = "imports.tf"
)

// A Stack is a Module with its variables and a copy of its state, in a private directory.
// Unlike a launch it has a state to keep, so an interrupted command gets time to save that.
type Stack struct {
	tf       *tfexec.Terraform
	work     *workDir
	progress func(string)
}

// StackOptions configure a Stack.
type StackOptions struct {
	Module    Module
	Region    string
	Variables map[string]any
	State     []byte // empty before the first apply
	Binary    string // as in Options
	Progress  func(message string)
}

// OpenStack finds or downloads Terraform and the provider. It calls no AWS API. The caller must Close the Stack.
func OpenStack(ctx context.Context, o StackOptions) (*Stack, error) {
	work, err := newWorkDir()
	if err != nil {
		return nil, err
	}
	s := &Stack{work: work, progress: o.Progress}
	if err := s.prepare(ctx, o); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// engineAdvice is a launch's way round a missing Terraform, which set-up does not have.
var engineAdvice = regexp.MustCompile(`, or use --engine ec2(, which needs none)?`)

// prepare needs no "terraform init", since the modules have the provider that a launch has, and use its entry in the cache.
func (s *Stack) prepare(ctx context.Context, o StackOptions) error {
	binary, provider, err := newCache(s.work.path, o.Progress).programs(ctx, o.Binary)
	if err != nil {
		return errors.New(engineAdvice.ReplaceAllString(err.Error(), ""))
	}
	installed := providerEntry(provider)
	lock, lockErr := os.ReadFile(filepath.Join(installed, lockFile))
	variables, jsonErr := json.Marshal(o.Variables)
	if err := errors.Join(lockErr, jsonErr, os.CopyFS(s.work.path, accountModules)); err != nil {
		return err
	}
	if s.tf, err = tfexec.NewTerraform(filepath.Join(s.work.path, string(o.Module)), binary); err != nil {
		return err
	}
	env := environment(s.work.path)
	env["TF_DATA_DIR"], env["AWS_REGION"] = filepath.Join(installed, ".terraform"), o.Region
	return errors.Join(s.tf.SetEnv(env), s.write(lockFile, lock), s.write("terraform.tfvars.json", variables), s.write(stateFile, o.State))
}

func (s *Stack) write(name string, data []byte) error {
	return os.WriteFile(filepath.Join(s.tf.WorkingDir(), name), data, 0o600)
}

// Close removes the directory, and the state with it.
func (s *Stack) Close() error { return s.work.remove() }

// State returns the state as the last command left it.
func (s *Stack) State() ([]byte, error) {
	state, err := os.ReadFile(filepath.Join(s.tf.WorkingDir(), stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return state, err
}

// PlanOptions say what a plan is for. The zero value brings all of the module up to date.
type PlanOptions struct {
	Targets []string // only these addresses, and what they need
	Remove  bool
	// Imports has, by address, the ids of resources that may exist outside the state. Those that do not are made.
	Imports map[string]string
}

// A Change is what a plan does to one resource.
type Change struct {
	Address, Type             string
	Creates, Deletes, Imports bool
	After                     Attributes
}

// Plan returns the changes that Apply will make.
func (s *Stack) Plan(ctx context.Context, o PlanOptions) ([]Change, error) {
	if err := s.savePlan(ctx, o); err != nil {
		return nil, err
	}
	plan, err := s.tf.ShowPlanFile(ctx, planFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read Terraform's plan: %w", err)
	}
	var changes []Change
	for _, r := range plan.ResourceChanges {
		c := Change{Address: r.Address, Type: r.Type, Imports: r.Change.Importing != nil}
		c.Creates, c.Deletes = slices.Contains(r.Change.Actions, tfjson.ActionCreate), slices.Contains(r.Change.Actions, tfjson.ActionDelete)
		c.After, _ = r.Change.After.(map[string]any) // nil for one that is deleted
		if r.Mode == tfjson.ManagedResourceMode && (c.Imports || !r.Change.Actions.NoOp()) {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// savePlan drops the imports of what does not exist, since Terraform can only fail on those.
func (s *Stack) savePlan(ctx context.Context, o PlanOptions) error {
	options := []tfexec.PlanOption{tfexec.Out(planFile), tfexec.Destroy(o.Remove)} //nolint:forbidigo // These modules hold no machine.
	for _, target := range o.Targets {
		options = append(options, tfexec.Target(target))
	}
	for imports := o.Imports; ; {
		var blocks []byte
		for address, id := range imports {
			blocks = fmt.Appendf(blocks, "import {\n  to = %s\n  id = %q\n}\n", address, id)
		}
		if err := s.write(importsFile, blocks); err != nil {
			return err
		}
		faults, err := s.run(func(log io.Writer) error {
			_, err := s.tf.PlanJSON(ctx, log, options...)
			return err
		})
		existing := lo.OmitBy(imports, func(address, _ string) bool {
			return slices.ContainsFunc(faults, func(fault tfjson.Diagnostic) bool {
				return strings.Contains(fault.Summary, "non-existent") && strings.Contains(strings.ReplaceAll(fault.Detail, `\"`, `"`), `"`+address+`"`)
			})
		})
		if len(existing) == len(imports) {
			return err
		}
		imports = existing
	}
}

// Apply carries out the last plan. The State is worth keeping after a failure too.
func (s *Stack) Apply(ctx context.Context) error {
	_, err := s.run(func(log io.Writer) error { return s.tf.ApplyJSON(ctx, log, tfexec.DirOrPlan(planFile)) })
	return err
}

// Forget takes a resource out of the state, and leaves it in AWS.
func (s *Stack) Forget(ctx context.Context, address string) error { return s.tf.StateRm(ctx, address) }

// run passes a command's progress on as it comes, and makes an error of its diagnostics.
func (s *Stack) run(command func(log io.Writer) error) ([]tfjson.Diagnostic, error) {
	// Linux kills the child when the thread that started it ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var log bytes.Buffer
	reader, writer := io.Pipe()
	read := lo.Async0(func() {
		for lines := bufio.NewReader(io.TeeReader(reader, &log)); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return
			}
			var event struct {
				Type    string `json:"type"`
				Message string `json:"@message"`
			}
			if json.Unmarshal(line, &event) == nil && (event.Type == "apply_complete" || event.Type == "apply_progress") && !strings.HasPrefix(event.Message, "data.") {
				message, _, _ := strings.Cut(event.Message, " [id=")
				s.progress("  " + message)
			}
		}
	})
	err := command(writer)
	s.tf.SetStdout(io.Discard)
	_ = writer.Close()
	<-read

	faults := readLog(log.Bytes(), "").faults
	if len(faults) > 0 {
		err = fmt.Errorf("terraform: %s", strings.Join(lo.Uniq(lo.Map(faults, func(fault tfjson.Diagnostic, _ int) string { return describe(fault) })), "\n"))
	}
	return faults, err
}
