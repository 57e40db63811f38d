// Package setup makes, and removes, what runnerctl needs in an AWS account and on GitHub.
//
// The Terraform modules say what is made in AWS. Their states and a record of the settings are kept in a bucket.
// Each step is recorded before it is taken and can be taken twice, so a second run finishes what a killed one began.
// No credential is ever in the record, in a state or on disk.
package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awsconfig"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/runner"
)

// Options are what setup and uninstall have in common.
type Options struct {
	Server *url.URL
	GitHub *runner.Client // signed in as the person
	Cloud  *ec2.Client
	Region string // any that the account can use
	Bucket string // of the record; empty for the account's default
	// Terraform is as in terraform.Options.
	Terraform string
	Progress  func(format string, args ...any)
}

// An Account is an AWS account, and what has been set up in it.
type Account struct {
	Options
	aws    aws.Config
	caller arn.ARN
	store  *store
	record record
}

// Open reads the account's record. It changes nothing.
func Open(ctx context.Context, o Options) (*Account, error) {
	a := &Account{Options: o, record: newRecord()}
	identity, err := o.Cloud.Identity(ctx, o.Region)
	if err != nil {
		return nil, err
	}
	if a.caller, err = arn.Parse(identity); err != nil {
		return nil, err
	}
	if a.aws, err = awsconfig.Load(ctx, awshttp.NewBuildableClient().WithTimeout(requestTimeout)); err != nil {
		return nil, err
	}
	a.aws.Region = cmp.Or(o.Region, a.aws.Region, "us-east-1")
	a.store = newStore(a.bucket(cmp.Or(o.Bucket, "runnerctl-setup-"+a.caller.AccountID)))
	if err := a.store.find(ctx); err != nil {
		return nil, fmt.Errorf("%w. If another account has taken that name, choose one with --state-bucket", err)
	}
	data, err := a.store.get(ctx, recordKey)
	if err != nil {
		return nil, err
	}
	if data == nil {
		names, err := a.store.topLevel(ctx)
		if len(lo.Without(names, lockKey, setupStateKey)) > 0 {
			err = input.Mistakef("the bucket %s holds other things, which uninstall would delete: name a new one with --state-bucket", a.store.name)
		}
		return a, err
	}
	if err := json.Unmarshal(data, &a.record); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): restore an earlier version of it", a.store.address(recordKey), err)
	}
	if a.record.Format != recordFormat {
		return nil, input.Mistakef("a later runnerctl wrote %s: upgrade this one", a.store.address(recordKey))
	}
	return a, nil
}

// ID returns the account's number.
func (a *Account) ID() string { return a.caller.AccountID }

// Remembered is what an earlier run was told about a scope.
type Remembered struct {
	Regions []string
	Auth    Auth
	Serve   bool
	Pools   string // the text that serve has
}

// Remembered returns the settings that hold for a scope unless others are given.
func (a *Account) Remembered(scope runner.Scope) Remembered {
	s := a.record.Scopes[scope.String()]
	if s == nil {
		return a.likeSibling(scope)
	}
	r := Remembered{Regions: s.Regions, Auth: s.Auth, Serve: s.Serve != nil}
	if r.Serve {
		r.Pools, _ = s.Serve.Variables["config"].(string)
	}
	return r
}

// likeSibling gives a new repository the regions and the kind of credential of another of its owner's.
func (a *Account) likeSibling(scope runner.Scope) Remembered {
	for _, name := range slices.Sorted(maps.Keys(a.record.Scopes)) {
		if other, _ := runner.ParseScope(name); appKey(other) == appKey(scope) {
			return Remembered{Regions: a.record.Scopes[name].Regions, Auth: a.record.Scopes[name].Auth}
		}
	}
	return Remembered{}
}

// locked runs change while no other run can. What was shown to the person must still be true, so the record must be as Open read it.
func (a *Account) locked(ctx context.Context, change func(context.Context) error) error {
	ctx, unlock, err := a.store.lock(ctx, a.caller.String(), a.Progress)
	if err != nil {
		return err
	}
	defer unlock()
	read := a.store.etag(recordKey)
	if _, err := a.store.get(ctx, recordKey); err != nil {
		return err
	}
	if a.store.etag(recordKey) != read {
		return errors.New("another run changed the set-up while this one was getting ready, so this one changed nothing")
	}
	if err = change(ctx); errors.Is(context.Cause(ctx), errLockLost) {
		return errLockLost
	}
	return err
}

func (a *Account) save(ctx context.Context) error {
	data, err := json.MarshalIndent(a.record, "", "  ")
	if err != nil {
		return err
	}
	return a.store.put(ctx, recordKey, data)
}

// enabledRegions returns the record's regions, and then all the others, any of which a workflow or a pool may name.
func (a *Account) enabledRegions(ctx context.Context) ([]string, error) {
	further, err := a.Cloud.OtherRegions(ctx, a.record.Regions)
	return slices.Concat(a.record.Regions, further), err
}

// A step is one that a person would recognise. A failed run names those that are done.
type step struct {
	name string
	do   func(context.Context) error
}

func (a *Account) take(ctx context.Context, steps []step) error {
	var done []string
	for i, s := range steps {
		a.Progress("[%d/%d] %s", i+1, len(steps), s.name)
		if err := s.do(ctx); err != nil {
			done = slices.Insert(done, 0, "the bucket "+a.store.name)
			// With %v, since a mistake that is found this late has not left things as they were.
			return fmt.Errorf("%v\nDone: %s.\nUnfinished: %s. Run the same command again to finish", err, strings.Join(done, "; "), s.name) //nolint:errorlint // see above
		}
		done = append(done, s.name)
	}
	return nil
}

// failed words the error of a call to AWS. doing completes "cannot ...".
func failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return &callError{doing, err}
}

type callError struct {
	doing string
	err   error
}

func (e *callError) Unwrap() error { return e.err }

func (e *callError) Error() string {
	return fmt.Sprintf("cannot %s: %s", e.doing, strings.TrimSuffix(awserr.Explain(e.err), "."))
}
