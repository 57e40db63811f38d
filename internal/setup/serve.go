package setup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/terraform"
)

// Addresses in terraform/serve. A secret's policy needs the secret, so no secret is ever without its policy.
const (
	secretsAddress = "aws_secretsmanager_secret_policy.this"
	serviceAddress = "aws_ecs_service.this"
)

const servePatience = 10 * time.Minute

// Serve is what a Request needs in order to run serve.
type Serve struct {
	Image     string // this release's; empty in a build from source
	Pools     string // the text of the pools file
	PoolNames []string
	Notify    string // a webhook's URL, where one is given
}

func (p *Plan) recordServe(values map[string]any) error {
	if len(p.scopes()) > 1 {
		return input.Mistakef("one serve has one scope: give one --repo, or --org %s", p.scope().Owner)
	}
	s := p.recorded()
	s.Serve = cmp.Or(s.Serve, &serveRecord{
		Name:   fmt.Sprintf("runnerctl-serve-%.4x", sha256.Sum256([]byte(p.scope().String()))),
		Region: p.Regions[0], Given: map[string]any{},
	})
	s.Serve.Pools = lo.Union(s.Serve.Pools, p.Serve.PoolNames)
	if err := p.record.takeVariables(values, s.Serve); err != nil {
		return err
	}
	if p.Serve.Notify != "" {
		s.Serve.Given["notify"] = true
	}
	// Turning notices off deletes their secret.
	s.Serve.HasWebhook = s.Serve.HasWebhook && s.Serve.Given["notify"] == true
	switch {
	case s.Serve.Given["notify"] == true && !s.Serve.HasWebhook && p.Serve.Notify == "":
		return input.Mistakef("serve cannot start with notify = true and no webhook: give its URL in RUNNERCTL_NOTIFY")
	case p.serveImage() == "":
		return input.Mistakef(`this runnerctl is not a release, so it does not know serve's image: put image = "REGISTRY/runnerctl:VERSION" in a --var-file`)
	case p.Org.Owner == "" && !p.repos[0].Private && s.Serve.Given["allow_public"] != true:
		return input.Mistakef("%s is public, so anybody's pull request could use its pools. If it asks for approval of those, put allow_public = true in a --var-file", p.repos[0].FullName)
	case s.Serve.Given["budget"] != nil && !p.record.hasLedger():
		return input.Mistakef("a budget is counted in the ledger: put ledger = true in a --var-file")
	}
	return nil
}

func (p *Plan) serveImage() string {
	s := p.recorded().Serve
	given, _ := s.Given["image"].(string)
	last, _ := s.Variables["image"].(string)
	return cmp.Or(given, p.Serve.Image, last)
}

// serveStack has the variables as they now are.
func (p *Plan) serveStack() stack {
	s := p.recorded().Serve
	forMachines := lo.PickByKeys(p.record.Variables, []string{"instance_role_arns", "kms_key_arns", "permissions_boundary"})
	v := lo.Assign(forMachines, s.Given, map[string]any{
		"name": s.Name, "image": p.serveImage(), "regions": p.Regions, lo.Ternary(p.scope().IsOrg(), "org", "repo"): p.scope().Name(),
		"ledger": lo.EmptyableToPtr(terraform.Output[string](p.shared, "ledger")), "app_id": lo.EmptyableToPtr(p.credential().AppID),
	})
	if v["config_repo"] == nil {
		v["config"] = p.Serve.Pools
	}
	if role := terraform.Output[string](p.shared, "machine_role_arn"); role != "" {
		roles, _ := v["instance_role_arns"].([]any)
		v["instance_role_arns"] = append([]any{role}, roles...)
	}
	given, _ := v["environment"].(map[string]any)
	v["environment"] = lo.Assign(map[string]any{"GITHUB_SERVER_URL": p.Server.String(), "SECRETS_VERSION": s.SecretVersion}, given)
	s.Variables = v
	return p.Account.serveStack(s)
}

// makeServesSecrets makes no service yet, since its tasks would fail until the secrets are stored.
func (p *Plan) makeServesSecrets(ctx context.Context) error {
	return p.serveStack().apply(ctx, secretsAddress)
}

func (p *Plan) storeServesSecrets(ctx context.Context) error {
	s := p.recorded().Serve
	for name, value := range lo.OmitByValues(map[string]string{"github": string(p.Secret), "notify": p.Serve.Notify}, []string{""}) {
		out, err := p.secrets(s.Region).PutSecretValue(ctx, &secretsmanager.PutSecretValueInput{SecretId: new(s.Name + "/" + name), SecretString: &value})
		if err != nil {
			return failed("store the secret "+s.Name+"/"+name, err)
		}
		s.SecretVersion = aws.ToString(out.VersionId)
	}
	s.Credential, s.HasWebhook = p.credential(), s.HasWebhook || p.Serve.Notify != ""
	return p.save(ctx)
}

func (p *Plan) applyServe(ctx context.Context) error {
	if err := p.serveStack().apply(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, p.whereServeLogs())
	}
	return nil
}

func (p *Plan) whereServeLogs() string {
	s := p.recorded().Serve
	text := fmt.Sprintf("If serve started, its log says more: aws logs tail --region %s /ecs/%s", s.Region, s.Name)
	if len(p.notSeenInstalled()) > 0 {
		text += "\nIt cannot work until its App is installed: " + p.installURL()
	}
	return text
}

func (p *Plan) awaitServe(ctx context.Context) error {
	regions, err := p.enabledRegions(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, servePatience)
	defer cancel()
	for {
		pools, listens, readErr := status.Published(ctx, p.Cloud, regions, p.scope())
		if listens {
			s := p.recorded().Serve
			s.Pools = lo.Union(s.Pools, pools)
			if p.app != nil {
				p.app.Installed = lo.Union(p.app.Installed, []string{p.scope().String()})
			}
			return p.save(ctx)
		}
		if err := pace.Pause(ctx, pollEvery); err != nil {
			return fmt.Errorf("serve has not been heard from: %w\n%s", cmp.Or(readErr, err), p.whereServeLogs())
		}
	}
}

func (a *Account) secrets(region string) *secretsmanager.Client {
	return secretsmanager.NewFromConfig(a.aws, func(o *secretsmanager.Options) { o.Region = region })
}

// secretARN is empty for a secret that does not exist.
func (a *Account) secretARN(ctx context.Context, region, name string) (string, error) {
	out, err := a.secrets(region).DescribeSecret(ctx, &secretsmanager.DescribeSecretInput{SecretId: &name})
	if awserr.Code(err) == "ResourceNotFoundException" {
		return "", nil
	} else if err != nil {
		return "", failed("look for the secret "+name, err)
	}
	return aws.ToString(out.ARN), nil
}
