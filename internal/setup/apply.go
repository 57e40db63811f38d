package setup

import (
	"context"
	"fmt"

	"github.com/runnerctl/runnerctl/terraform"
)

// Apply carries the plan out, and returns what is left for the person to do.
func (p *Plan) Apply(ctx context.Context) (toDo []string, err error) {
	if err := p.obtainSecret(ctx); err != nil {
		return nil, err
	}
	// Terraform and its provider may have to be downloaded, and that can fail.
	tf, err := p.sharedStack().open(ctx, nil)
	if err != nil {
		return nil, err
	}
	if err := tf.Close(); err != nil {
		return nil, err
	}
	if !p.store.exists {
		p.store.aws.Region = p.record.Regions[0]
	}
	if err := p.store.ensure(ctx); err != nil {
		return nil, err
	}
	err = p.locked(ctx, func(ctx context.Context) error { return p.take(ctx, p.steps()) })
	return p.toDo(), err
}

// steps gets the place for the credential ready before an App is made, since GitHub shows its key only once.
func (p *Plan) steps() []step {
	steps := []step{{"the roles, the security group and the ledger", p.applyShared}}
	add := func(needed bool, name string, do func(context.Context) error) {
		if needed {
			steps = append(steps, step{name, do})
		}
	}
	hasSecret := p.Secret != nil || p.makesApp()
	forServe := p.Serve != nil && (hasSecret || p.Serve.Notify != "")
	add(forServe, "an empty secret for serve", p.makeServesSecrets)
	add(p.makesApp(), "the GitHub App", p.makeApp)
	add(forServe, "serve's credential", p.storeServesSecrets)
	add(p.Serve == nil, "the secret and the variables", p.storeForWorkflows)
	add(p.app != nil && hasSecret, "the App's installation", p.awaitInstallation)
	add(p.Serve != nil, "serve on Fargate", p.applyServe)
	add(p.Serve != nil, "serve's first sign of life", p.awaitServe)
	return steps
}

func (p *Plan) applyShared(ctx context.Context) (err error) {
	// Settings are stored only once Terraform has accepted them, as it has these. They go first, or the state could be applied with others.
	if p.imported != nil {
		if err := p.save(ctx); err != nil {
			return err
		}
		if err := p.store.put(ctx, setupStateKey, p.imported); err != nil {
			return err
		}
	}
	if p.record.hasLedger() && len(p.shared.Managed(bucketType)) == 0 {
		p.Progress("  This takes over a minute, most of it while Terraform watches the ledger's expiry rule settle.")
	}
	if err := p.sharedStack().apply(ctx); err != nil {
		return err
	}
	if p.shared, err = p.state(ctx, setupStateKey); err != nil {
		return err
	}
	roles, _ := p.record.Variables["instance_role_arns"].([]any)
	return p.store.closeTo(ctx, p.caller.Partition, roles)
}

func (p *Plan) toDo() (lines []string) {
	if p.ImportState != "" {
		lines = append(lines, fmt.Sprintf("Delete %s, and apply by hand no more: the state is now %s.", p.ImportState, p.store.address(setupStateKey)))
	}
	if unseen := p.notSeenInstalled(); len(unseen) > 0 && p.app.Slug != "" {
		lines = append(lines, fmt.Sprintf("Install the App on %s, if you have not: %s", someOf(namesOf(unseen)), p.installURL()))
	}
	if len(p.shared.Managed("aws_security_group")) < len(p.record.Regions) {
		lines = append(lines, "A region has no default VPC, and so no security group. Run `aws ec2 create-default-vpc` there, or set vpcs in a --var-file, and run setup again.")
	}
	return lines
}

// SchedulerRole is known once the plan has been applied.
func (p *Plan) SchedulerRole() string {
	return terraform.Output[string](p.shared, "scheduler_role_arn")
}
