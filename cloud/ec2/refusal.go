package ec2

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
)

// A Refusal is EC2's no to one candidate, and so to some others of its region.
type Refusal struct {
	Of                    Candidate
	Cause                 string // EC2's code and words, and the fix
	Err                   error  // nil for a machine that EC2 accepted and then ended
	Remedy                Remedy
	Throttled, NoCapacity bool
	// Covers reports whether another candidate of the region is ruled out too. Nil covers them all.
	Covers func(Candidate) bool
	// HeldBy, where a quota or a reservation is full, reports whether the machine counts against it.
	HeldBy func(cloud.Machine) bool
	// Refine, where set, makes further calls to improve the Cause and Remedy of a copy that is to be reported.
	Refine func(context.Context, *Refusal)

	At time.Time // when it came
}

// Remedy is what would make a refused launch pass.
type Remedy int

// The remedies.
const (
	ChangeAccount  Remedy = iota // EC2 has to verify it, or raise a limit
	ChangeSettings               // or the policies; exits 2 where no placement has another remedy
	TryLater
)

func (r *Refusal) Error() string { return r.Cause }

// RulesOut reports whether the refusal holds for the candidate too.
func (r *Refusal) RulesOut(c Candidate) bool {
	return c.Region == r.Of.Region && (r.Covers == nil || r.Covers(c))
}

// extent is what a candidate of the same region must share with the refused one to be ruled out too.
type extent int

const (
	sameZone extent = 1 << iota
	sameSubnet
	sameType
	sameMarket
	sameImage
	sameQuota
	sameReservation
	noSmaller // in vCPUs

	wholeRegion   extent = 0
	samePlacement        = sameZone | sameSubnet | sameType | sameMarket | sameReservation
)

func (e extent) from(refused Candidate) func(Candidate) bool {
	within := func(part extent, same bool) bool { return e&part == 0 || same }
	return func(c Candidate) bool {
		return within(noSmaller, c.Kind.VCPUs >= refused.Kind.VCPUs) &&
			within(sameZone, c.Zone == refused.Zone) &&
			within(sameSubnet, c.Subnet == refused.Subnet) &&
			within(sameType, c.Type == refused.Type) &&
			within(sameMarket, c.Market == refused.Market) &&
			within(sameImage, c.Image == refused.Image) &&
			within(sameReservation, c.Reservation == refused.Reservation) &&
			within(sameQuota, QuotaOf(c.Type, c.Market) == QuotaOf(refused.Type, refused.Market))
	}
}

// mayHaveLaunched reports whether a failed launch call leaves it open that it
// made a machine: there was no answer, or the fault was EC2's own.
func mayHaveLaunched(err error) bool {
	code, status := awserr.Code(err), awserr.Status(err)
	switch refusalKindOf(code) {
	case kindUnexplained:
		return true
	case kindNoCapacity:
		return strings.HasPrefix(code, "Server.") && !strings.Contains(code, "Insufficient")
	case kindBadRequest: // any code that we do not know
		return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout
	}
	return false
}

// classify sorts the result of a launch call that named no machine, as Create describes.
func (cr *Creator) classify(c Candidate, err error) error {
	switch {
	case isBadOverride(err):
		return input.Mistake(err)
	case err == nil || mayHaveLaunched(err):
		return err
	}
	r, reach := &Refusal{Of: c, Cause: awserr.Brief(err), Err: err}, wholeRegion
	switch kind := refusalKindOf(awserr.Code(err)); {
	case kind == kindThrottled, kind == kindBadRequest && awserr.Status(err) == http.StatusTooManyRequests:
		r.Remedy, r.Throttled = TryLater, true
	case kind == kindNoCapacity:
		return noCapacity(r)
	case kind == kindNotOffered:
		reach = sameType | sameZone | sameMarket
	case kind == kindOverQuota: // a smaller type may still fit, and the quota frees up as other machines end
		quota := QuotaOf(c.Type, c.Market)
		reach, r.Remedy, r.Refine = sameQuota|sameMarket|noSmaller, TryLater, cr.explainQuota
		r.Cause = fmt.Sprintf("over the quota %q in %s", quota.Name, c.Region)
		r.HeldBy = countsAgainstQuotaOf(c)
	case kind == kindNoSpot:
		reach = sameMarket
		r.Cause = "the account has no role for spot: run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com` once"
	case kind == kindBadRequest:
		var local bool
		reach, local = extentOfBadRequest(err)
		if !local {
			return input.Mistake(err)
		}
		r.Remedy, r.Cause = ChangeSettings, awserr.Explain(err)
	}
	r.Covers = reach.from(c)
	return r
}

func noCapacity(r *Refusal) *Refusal {
	r.Covers, r.Remedy, r.NoCapacity = samePlacement.from(r.Of), TryLater, true
	if r.Of.Reservation != "" {
		r.HeldBy = func(m cloud.Machine) bool {
			return m.Zone == r.Of.Zone && m.Type == r.Of.Type && m.Market == r.Of.Market
		}
	}
	return r
}

// explainQuota adds the quota's size, which tells whether waiting could help.
func (cr *Creator) explainQuota(ctx context.Context, r *Refusal) {
	ctx, cancel := context.WithTimeout(ctx, OptionalTimeout)
	defer cancel()
	c := r.Of
	limit, err := cr.aws.QuotaVCPUs(ctx, c.Region, QuotaOf(c.Type, c.Market))
	r.Cause = quotaCause(c, lo.Ternary(err == nil, &limit, nil))
	if err == nil && limit < c.Kind.VCPUs {
		r.Remedy = ChangeAccount
	}
}

// quotaCause takes the quota's size, or nil where that is unknown.
func quotaCause(c Candidate, limit *int) string {
	quota, state := QuotaOf(c.Type, c.Market), "has no room"
	if limit != nil {
		state = fmt.Sprintf("is %d vCPUs, which leaves no room", *limit)
	}
	cause := fmt.Sprintf("the quota %q in %s %s for the %d vCPUs of a %s: raise it at %s",
		quota.Name, c.Region, state, c.Kind.VCPUs, c.Type, quota.URL(c.Region))
	if limit != nil && *limit == 0 {
		cause += " (an account on AWS's Free plan must first upgrade to a paid one)"
	}
	return cause
}

func countsAgainstQuotaOf(c Candidate) func(cloud.Machine) bool {
	return func(m cloud.Machine) bool {
		return m.Region == c.Region && QuotaOf(m.Type, m.Market) == QuotaOf(c.Type, c.Market)
	}
}

// localMistakes are the codes of a request that is wrong in some placements only.
var localMistakes = map[string]extent{
	"UnsupportedOperation":                  sameType | sameMarket, // the image's seller bars the type
	"VolumeTypeNotAvailableInZone":          sameZone,
	"InvalidSubnetID.NotFound":              sameSubnet,
	"InvalidGroup.NotFound":                 sameSubnet,
	"InvalidAMIID.NotFound":                 sameImage,
	"InvalidAMIID.Unavailable":              sameImage,
	"InvalidSnapshot.NotFound":              sameImage,
	"OptInRequired":                         sameImage, // the account has not subscribed to it
	"InvalidCapacityReservationId.NotFound": sameReservation,
	"InvalidKeyPair.NotFound":               wholeRegion,
}

var (
	aboutReservation = regexp.MustCompile(`(?i)capacity ?reservation`)
	aboutType        = regexp.MustCompile(`(?i)instance ?type`)
)

// extentOfBadRequest returns false where no other placement would do better.
func extentOfBadRequest(err error) (e extent, local bool) {
	if denial, denied := awserr.DenialOf(err); denied {
		return extentOfDenial(denial)
	}
	code, message := awserr.Parts(err)
	switch {
	case strings.HasSuffix(code, "LimitExceeded"): // an account has its limits in each region
		return wholeRegion, true
	case !strings.HasPrefix(code, "InvalidParameter"):
		e, local = localMistakes[code]
		return e, local
	case aboutReservation.MatchString(message):
		return sameReservation, true
	case aboutType.MatchString(message): // it does not suit the image's boot mode, or the account's plan
		return sameType, true
	}
	return 0, false
}

// extentOfDenial rules out little, since AWS names the resource but never the
// condition. Policies commonly limit regions, markets and types.
func extentOfDenial(d awserr.Denial) (e extent, local bool) {
	switch {
	case d.Action == "iam:CreateServiceLinkedRole", strings.Contains(d.Resource, ":spot-instances-request/"):
		return sameMarket, true
	case !strings.HasPrefix(d.Action, "ec2:"): // such as iam:PassRole
		return 0, false
	case strings.Contains(d.Resource, ":subnet/"), strings.Contains(d.Resource, ":security-group/"):
		return sameSubnet, true
	case strings.Contains(d.Resource, ":capacity-reservation/"):
		return sameReservation, true
	}
	return sameType | sameMarket, true
}

// RefusalOfEnded sorts a machine that EC2 accepted and then ended. It returns
// nil where the machine or a person did that, or EC2 does not say.
func RefusalOfEnded(c Candidate, m cloud.Machine) *Refusal {
	r := &Refusal{Of: c, Cause: fmt.Sprintf("EC2 accepted %s and then ended it (%s)", m.ID, m.StateReason)}
	kind := refusalKindOf(m.StateReason)
	keyTrouble := m.StateReason == "Client.InternalError" || strings.Contains(m.StateReason, "KMS")
	switch {
	case keyTrouble && c.Market == cloud.Spot: // spot uses the key under a role of its own, so on-demand may work
		r.Covers = (sameImage | sameMarket).from(c)
		r.Cause += ". The usual cause is a disk under a KMS key of your own, on which spot needs a grant for the role AWSServiceRoleForEC2Spot: " +
			"list the key in kms_key_arns and apply terraform/setup again, or use `aws kms create-grant`"
	case keyTrouble:
		r.Covers = sameImage.from(c)
		r.Cause += ". The usual cause is a disk under a KMS key that is disabled, or that this identity may not use: " +
			"list the key in kms_key_arns and apply terraform/setup again"
	case kind == kindNoCapacity:
		return noCapacity(r)
	case kind != kindRegionClosed:
		return nil
	}
	return r
}
