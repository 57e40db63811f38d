package setup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/terraform"
)

// The types of resource that need more than Terraform's own handling.
const (
	roleType     = "aws_iam_role"
	providerType = "aws_iam_openid_connect_provider"
	spotRoleType = "aws_iam_service_linked_role"
	bucketType   = "aws_s3_bucket"
)

// A stack is a module, and the place of its state in the store.
type stack struct {
	*Account
	key       string
	module    terraform.Module
	region    string
	variables map[string]any
}

func (a *Account) sharedStack() stack {
	return stack{a, setupStateKey, terraform.Setup, a.record.Regions[0], a.record.moduleVariables()}
}

func (a *Account) serveStack(s *serveRecord) stack {
	return stack{a, s.stateKey(), terraform.Serve, s.Region, s.Variables}
}

func (a *Account) state(ctx context.Context, key string) (terraform.State, error) {
	data, err := a.store.get(ctx, key)
	if err != nil {
		return terraform.State{}, err
	}
	state, err := terraform.ParseState(data)
	if err != nil {
		err = fmt.Errorf("%s is damaged: restore an earlier version of it", a.store.address(key))
	}
	return state, err
}

func (s stack) open(ctx context.Context, state []byte) (*terraform.Stack, error) {
	return terraform.OpenStack(ctx, terraform.StackOptions{
		Module: s.module, Region: s.region, Variables: s.variables, State: state, Binary: s.Terraform,
		Progress: func(message string) { s.Progress("%s", message) },
	})
}

func (s stack) isUnfinished() bool { return slices.Contains(s.record.Unfinished, s.key) }

// use runs Terraform on the stored state, and stores the state again however that ends.
func (s stack) use(ctx context.Context, commands func(*terraform.Stack) error) error {
	before, err := s.store.get(ctx, s.key)
	if err != nil {
		return err
	}
	tf, err := s.open(ctx, before)
	if err != nil {
		return err
	}
	err = commands(tf)
	after, saveErr := tf.State()
	if saveErr == nil && len(after) > 0 && !bytes.Equal(before, after) {
		saveErr = s.store.put(context.WithoutCancel(ctx), s.key, after)
	}
	return errors.Join(err, saveErr, tf.Close())
}

// apply brings the targets up to date or, with none, the whole module.
func (s stack) apply(ctx context.Context, targets ...string) error {
	wasUnfinished := s.isUnfinished()
	err := s.use(ctx, func(tf *terraform.Stack) error {
		o := terraform.PlanOptions{Targets: targets}
		changes, err := s.plan(ctx, tf, o)
		if err != nil {
			return err
		}
		if o.Imports, err = s.strays(ctx, changes); err != nil {
			return err
		}
		if len(o.Imports) > 0 {
			if _, err := tf.Plan(ctx, o); err != nil {
				return err
			}
		}
		s.record.Unfinished = lo.Union(s.record.Unfinished, []string{s.key})
		if err := s.save(ctx); err != nil {
			return err
		}
		return tf.Apply(ctx)
	})
	// Beyond the targets, there may still be strays.
	if err != nil || wasUnfinished && len(targets) > 0 {
		return err
	}
	s.record.Unfinished = lo.Without(s.record.Unfinished, s.key)
	return s.save(ctx)
}

// remove destroys the targets or, with none, the whole module, with whatever a killed apply left outside its state.
func (s stack) remove(ctx context.Context, targets ...string) error {
	if state, err := s.state(ctx, s.key); err != nil || len(state.Resources) == 0 && !s.isUnfinished() {
		return err
	}
	err := s.use(ctx, func(tf *terraform.Stack) error {
		if s.isUnfinished() {
			if err := s.adoptStrays(ctx, tf); err != nil {
				return err
			}
		}
		if _, err := s.plan(ctx, tf, terraform.PlanOptions{Targets: targets, Remove: true}); err != nil {
			return err
		}
		return tf.Apply(ctx)
	})
	if err != nil {
		return err
	}
	s.record.Unfinished = lo.Without(s.record.Unfinished, s.key)
	return s.save(ctx)
}

func (s stack) adoptStrays(ctx context.Context, tf *terraform.Stack) error {
	changes, err := tf.Plan(ctx, terraform.PlanOptions{})
	if err != nil {
		return err
	}
	possible, err := s.strays(ctx, changes)
	if err != nil || len(possible) == 0 {
		return err
	}
	if changes, err = tf.Plan(ctx, terraform.PlanOptions{Imports: possible}); err != nil {
		return err
	}
	found := lo.FilterMap(changes, func(c terraform.Change, _ int) (string, bool) { return c.Address, c.Imports })
	if len(found) == 0 {
		return nil
	}
	if _, err := tf.Plan(ctx, terraform.PlanOptions{Targets: found, Imports: lo.PickByKeys(possible, found)}); err != nil {
		return err
	}
	return tf.Apply(ctx)
}

// plan never deletes a ledger, EC2's role for spot, or an OIDC provider that others trust. Those only leave the state.
func (s stack) plan(ctx context.Context, tf *terraform.Stack, o terraform.PlanOptions) ([]terraform.Change, error) {
	changes, err := tf.Plan(ctx, o)
	if err != nil {
		return nil, err
	}
	deletes := func(resourceType string) bool {
		return slices.ContainsFunc(changes, func(c terraform.Change) bool { return c.Deletes && c.Type == resourceType })
	}
	keepsProvider := false
	if deletes(providerType) {
		if keepsProvider, err = s.othersTrustProvider(ctx, tf); err != nil {
			return nil, err
		}
	}
	kept := lo.Filter(changes, func(c terraform.Change, _ int) bool {
		return c.Deletes && (c.Type == spotRoleType || c.Type == providerType && keepsProvider || strings.HasPrefix(c.Type, bucketType) && deletes(bucketType))
	})
	if len(kept) == 0 {
		return changes, nil
	}
	for _, c := range kept {
		if err := tf.Forget(ctx, c.Address); err != nil {
			return nil, err
		}
	}
	return tf.Plan(ctx, o)
}

func (s stack) othersTrustProvider(ctx context.Context, tf *terraform.Stack) (bool, error) {
	data, readErr := tf.State()
	state, parseErr := terraform.ParseState(data)
	roles, listErr := s.roles(ctx)
	if err := errors.Join(readErr, parseErr, listErr); err != nil {
		return false, err
	}
	ours := roleNames(state)
	others := lo.FilterMap(roles, func(r role, _ int) (string, bool) {
		return r.name, strings.Contains(r.trust, s.providerARN()) && !slices.Contains(ours, r.name)
	})
	if len(others) == 0 {
		return false, nil
	}
	s.Progress("Keeping GitHub's OIDC provider, since other roles trust it: %s.", someOf(others))
	s.record.OwnsProvider = false
	return true, s.save(ctx)
}

func roleNames(state terraform.State) []string {
	return lo.Map(state.Managed(roleType), func(r terraform.Attributes, _ int) string { return r.Text("name") })
}

// strays returns the ids of what the plan would make although it may exist: a ledger that uninstall kept, and the work
// of a killed apply. Prepare has seen to it that nothing of somebody else's has those names.
func (s stack) strays(ctx context.Context, changes []terraform.Change) (map[string]string, error) {
	ids := map[string]string{}
	for _, c := range changes {
		if c.Creates && !c.Deletes && (s.isUnfinished() || c.Type == bucketType) {
			id, err := s.importID(ctx, c)
			if err != nil {
				return nil, err
			}
			ids[c.Address] = id
		}
	}
	return lo.OmitByValues(ids, []string{""}), nil
}

// importID is empty for what is known not to exist, and for what can be made twice without harm.
func (s stack) importID(ctx context.Context, c terraform.Change) (string, error) {
	name, region := c.After.Text("name"), c.After.Text("region")
	switch c.Type {
	case roleType, "aws_iam_instance_profile", "aws_cloudwatch_log_group", "aws_ecs_cluster":
		return name, nil
	case "aws_ecs_service":
		return name + "/" + name, nil
	case "aws_iam_policy":
		return s.iamARN("policy/" + name), nil
	case providerType:
		return s.providerARN(), nil
	case spotRoleType:
		return s.iamARN("role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot"), nil
	case "aws_secretsmanager_secret":
		return s.secretARN(ctx, region, name)
	case bucketType:
		b := s.bucket(c.After.Text("bucket"))
		err := b.find(ctx)
		return lo.Ternary(b.exists, b.name+"@"+b.aws.Region, ""), err
	case "aws_security_group":
		groups, err := s.Cloud.SecurityGroupsNamed(ctx, region, name)
		group, found := lo.Find(groups, func(g ec2.SecurityGroup) bool { return g.VPC == c.After.Text("vpc_id") })
		return lo.Ternary(found, group.ID+"@"+region, ""), err
	}
	return "", nil
}

// someOf lists up to three names, and counts the rest.
func someOf(names []string) string {
	if names = slices.Sorted(slices.Values(names)); len(names) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:3], ", "), len(names)-3)
	}
	return strings.Join(names, ", ")
}
