package setup

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
)

const publicIssuer = "https://token.actions.githubusercontent.com"

// issuerOf returns the issuer of a server's OIDC tokens.
func issuerOf(server *url.URL) string {
	switch host := strings.ToLower(server.Hostname()); {
	case host == "github.com":
		return publicIssuer
	case strings.HasSuffix(host, ".ghe.com"):
		return "https://token.actions." + host
	default:
		return "https://" + host + "/_services/token"
	}
}

func (a *Account) iamARN(resource string) string {
	return "arn:" + a.caller.Partition + ":iam::" + a.caller.AccountID + ":" + resource
}

func (a *Account) providerARN() string {
	return a.iamARN("oidc-provider/" + strings.Trim(strings.TrimPrefix(cmp.Or(a.record.text("oidc_issuer"), publicIssuer), "https://"), "/"))
}

// hasProvider reports whether the account has an OIDC provider for GitHub.
func (a *Account) hasProvider(ctx context.Context) (bool, error) {
	out, err := iam.NewFromConfig(a.aws).GetOpenIDConnectProvider(ctx, &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: new(a.providerARN())})
	switch {
	case awserr.Code(err) == "NoSuchEntity":
		return false, nil
	case err != nil:
		return false, failed("look for GitHub's OIDC provider", err)
	case !slices.Contains(out.ClientIDList, "sts.amazonaws.com"):
		return true, input.Mistakef("the account's OIDC provider for GitHub lacks the audience sts.amazonaws.com. Add it: "+
			"aws iam add-client-id-to-open-id-connect-provider --client-id sts.amazonaws.com --open-id-connect-provider-arn %s", a.providerARN())
	}
	return true, nil
}

type role struct{ name, arn, description, trust string }

func (a *Account) roles(ctx context.Context) (roles []role, _ error) {
	for pages := iam.NewListRolesPaginator(iam.NewFromConfig(a.aws), &iam.ListRolesInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, failed("list the account's roles", err)
		}
		for _, r := range page.Roles {
			trust := aws.ToString(r.AssumeRolePolicyDocument)
			if decoded, err := url.PathUnescape(trust); err == nil {
				trust = decoded
			}
			roles = append(roles, role{aws.ToString(r.RoleName), aws.ToString(r.Arn), aws.ToString(r.Description), trust})
		}
	}
	return roles, nil
}

// checkPermissions has IAM simulate the calls that make things, by the resource that each is made on.
// It goes only by a plain no: the simulator misjudges conditions, and those in an organization's policies above all.
func (a *Account) checkPermissions(ctx context.Context, roles []role, needed map[string][]string) (note string, _ error) {
	principal := a.caller.String()
	if session, assumed := strings.CutPrefix(a.caller.Resource, "assumed-role/"); assumed {
		found, _ := lo.Find(roles, func(r role) bool { return strings.HasPrefix(session, r.name+"/") })
		principal = found.arn
	}
	var denied []string
	for resource, actions := range needed {
		out, err := iam.NewFromConfig(a.aws).SimulatePrincipalPolicy(ctx,
			&iam.SimulatePrincipalPolicyInput{PolicySourceArn: &principal, ActionNames: actions, ResourceArns: []string{resource}})
		if err != nil {
			return fmt.Sprintf("your AWS permissions could not be checked beforehand (%s)", awserr.Brief(err)), ctx.Err()
		}
		for _, r := range out.EvaluationResults {
			byOrganization := r.OrganizationsDecisionDetail != nil && !r.OrganizationsDecisionDetail.AllowedByOrganizations
			if r.EvalDecision != types.PolicyEvaluationDecisionTypeAllowed && len(r.MissingContextValues) == 0 && !byOrganization {
				denied = append(denied, aws.ToString(r.EvalActionName))
			}
		}
	}
	if slices.Sort(denied); len(denied) > 0 {
		return "", input.Mistakef("%s may not call %s: run setup as an administrator of the account", a.caller, strings.Join(slices.Compact(denied), ", "))
	}
	return "", nil
}
