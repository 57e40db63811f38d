package doctor

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/runner"
)

// workflowFile is as much of a workflow as tells whether, and where, it reconciles.
type workflowFile struct {
	On   struct{ Schedule []struct{ Cron string } }
	Jobs map[string]struct{ Steps []step }

	hasVariables bool // it may set the scope or the regions through the environment
}

type step struct {
	Run  string
	With struct {
		Mode, Repo, Org, Region string
		DryRun                  string `yaml:"dry-run"`
		AWSRegion               string `yaml:"aws-region"` // of configure-aws-credentials
	}
}

var (
	reconcileCommand = regexp.MustCompile(`\brunnerctl\S*\s+reconcile\b`)
	settingVariable  = regexp.MustCompile(`\b(RUNNERCTL_(REPO|ORG|REGION)|AWS_(DEFAULT_)?REGION)\b`)
)

func readWorkflow(text string) workflowFile {
	file := workflowFile{hasVariables: settingVariable.MatchString(text)}
	// A part of another shape, such as `on: push`, stays empty and the rest is read.
	_ = yaml.Unmarshal([]byte(text), &file)
	return file
}

func (f workflowFile) scheduled() bool { return len(f.On.Schedule) > 0 }

// pass is a step that reconciles.
type pass struct {
	regions []string
	scopes  []string // OWNER/NAME or ORG; none means the workflow's own repository
	opaque  bool     // the file does not say
}

func (f workflowFile) passes() []pass {
	var passes []pass
	for _, job := range f.Jobs {
		var configured string
		for _, s := range job.Steps {
			configured = cmp.Or(s.With.AWSRegion, configured)
			dry, _ := input.Bool(s.With.DryRun)
			switch {
			case strings.EqualFold(strings.TrimSpace(s.With.Mode), "reconcile") && !dry:
				p, err := s.pass(configured)
				p.opaque = err != nil || f.hasVariables
				passes = append(passes, p)
			case reconcileCommand.MatchString(s.Run) && !strings.Contains(s.Run, "--dry-run"):
				passes = append(passes, pass{opaque: true})
			}
		}
	}
	return passes
}

// pass reads the inputs as the action would. An expression fails to parse.
func (s step) pass(configuredRegion string) (pass, error) {
	regions, err := input.Regions(cmp.Or(s.With.Region, configuredRegion))
	if err == nil && len(regions) == 0 {
		err = ec2.ErrNoRegion
	}
	p := pass{regions: regions}
	read := func(text string, parse func(string) (input.Repo, error)) {
		items, listErr := input.List(text)
		err = errors.Join(err, listErr)
		for _, item := range items {
			scope, itemErr := parse(item)
			p.scopes, err = append(p.scopes, runner.NewScope("", scope.Owner, scope.Name).Name()), errors.Join(err, itemErr)
		}
	}
	read(s.With.Repo, input.RepositoryOrAll)
	read(s.With.Org, input.Organization)
	return p, err
}

func (p pass) covers(scope, ownRepo runner.Scope, region string) bool {
	hasScope := slices.Contains(p.scopes, scope.Name()) || !scope.IsOrg() && slices.Contains(p.scopes, scope.Owner+"/*") ||
		len(p.scopes) == 0 && scope == ownRepo
	return !p.opaque && hasScope && (slices.Contains(p.regions, region) || slices.Contains(p.regions, ec2.AllRegions))
}
