package status

import (
	"context"
	"errors"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// Published returns the pools that serve has published for the scope, and whether it still listens. It does not ask GitHub.
func Published(ctx context.Context, client *ec2.Client, regions []string, scope runner.Scope) (pools []string, listens bool, _ error) {
	notices, err := readNotices(ctx, client, regions, scope)
	found := new(Report).addNotices(scope, notices, client.Now())
	return lo.Map(found, func(p Pool, _ int) string { return p.Name }), lo.SomeBy(found, func(p Pool) bool { return p.Reason != NotServed }), err
}

// Erase deletes all that serve has published for the scope in those regions.
func Erase(ctx context.Context, client *ec2.Client, regions []string, scope runner.Scope) error {
	errs := make([]error, len(regions))
	pace.Each(len(regions), func(i int) { errs[i] = client.DeleteParameters(ctx, regions[i], parameterPath(scope)) })
	return errors.Join(lo.Reject(errs, func(err error, _ int) bool { return awserr.IsClosedRegion(err) })...)
}
