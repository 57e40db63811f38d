// Package awserr reads AWS's errors and puts them into words, whether they came
// through the SDK or through Terraform.
package awserr

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"
)

// FreePlanAdvice is the fix for an account that may launch only the smallest types.
const FreePlanAdvice = "the account is on AWS's Free plan, which runs no GPU type whatever its quota: upgrade to a paid plan in the Billing console"

var badKeyCodes = []string{
	"AuthFailure", "ExpiredToken", "ExpiredTokenException", "RequestExpired",
	"InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch",
}

// Parts returns the code and the message of AWS's answer. Both are empty where AWS gave none.
func Parts(err error) (code, message string) {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode(), api.ErrorMessage()
	}
	return "", ""
}

type response interface {
	error
	HTTPStatusCode() int
}

// Status returns the HTTP status of the answer, or 0 where there was none.
func Status(err error) int {
	if r, ok := errors.AsType[response](err); ok {
		return r.HTTPStatusCode()
	}
	return 0
}

// NeedsCredentials reports whether AWS got no credentials or rejected them.
func NeedsCredentials(err error) bool {
	code, _ := Parts(err)
	return err != nil && (lacksCredentials(err) || slices.Contains(badKeyCodes, code))
}

// IsTemporary reports whether the call ran out of time or of the SDK's tries, so that a later one may succeed.
func IsTemporary(err error) bool {
	_, triesSpent := errors.AsType[*retry.MaxAttemptsError](err)
	return triesSpent || errors.Is(err, context.DeadlineExceeded)
}

// IsFreePlan reports whether EC2 refused a type or an image because the account is on the Free plan.
func IsFreePlan(err error) bool {
	_, message := Parts(err)
	return strings.Contains(message, "not eligible for Free Tier")
}

// Explain gives the cause of a failed call and, where one is known, the fix.
// It leaves out the SDK's chain of operation names and retry counts.
func Explain(err error) string {
	code, message := Parts(err)
	denial, denied := DenialOf(err)
	switch {
	case lacksCredentials(err):
		return "no usable AWS credentials were found. In a workflow, run aws-actions/configure-aws-credentials first; " +
			"elsewhere set AWS_PROFILE or run `aws sso login`. See docs/setup.md."
	case denied:
		return denial.String()
	case strings.HasPrefix(code, "ExpiredToken"), code == "RequestExpired":
		return fmt.Sprintf("AWS rejected the credentials as expired (%s). Renew them, and check this machine's clock. "+
			"In a workflow, raise role-duration-seconds.", code)
	case slices.Contains(badKeyCodes, code):
		return fmt.Sprintf("AWS rejected the credentials (%s: %s). Renew them, and check that the region is enabled.", code, firstSentence(message))
	case IsFreePlan(err):
		return code + ": " + firstSentence(message) + "; " + FreePlanAdvice
	case code != "":
		return code + ": " + message
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return fmt.Sprintf("there is no host %s. Check the region's name and the network.", dns.Name)
	}
	if op, ok := errors.AsType[*smithy.OperationError](err); ok {
		return op.Err.Error()
	}
	return err.Error()
}

// Brief keeps the code and the first sentence, for an error whose advice the caller is already following.
func Brief(err error) string {
	code, message := Parts(err)
	if code == "" {
		return err.Error()
	}
	return code + ": " + firstSentence(message)
}

// firstSentence also drops the signed request that AWS quotes after a bad
// signature, which holds the session token.
func firstSentence(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	sentence, _, _ := strings.Cut(line, ". ")
	return strings.TrimSuffix(sentence, ".")
}

// lacksCredentials has to read the text as well, since the SDK reports a
// failed credential chain with no type of its own.
func lacksCredentials(err error) bool {
	if _, unsigned := errors.AsType[*v4.SigningError](err); unsigned {
		return true
	}
	if op, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = op // a wrapper may have replaced the SDK's words
	}
	return strings.Contains(err.Error(), "get identity: get credentials")
}

// APIError is an AWS error that reached us by another road than the SDK, such
// as Terraform's diagnostics.
type APIError struct {
	Code    string
	Message string
}

func (e *APIError) Error() string { return e.Code + ": " + e.Message }

// ErrorCode implements smithy.APIError.
func (e *APIError) ErrorCode() string { return e.Code }

// ErrorMessage implements smithy.APIError.
func (e *APIError) ErrorMessage() string { return e.Message }

// ErrorFault implements smithy.APIError.
func (e *APIError) ErrorFault() smithy.ErrorFault { return smithy.FaultUnknown }

// Code returns the code of AWS's answer, or "" where AWS gave none.
func Code(err error) string {
	code, _ := Parts(err)
	return code
}

// Distinct leaves one error for each cause. Without credentials, every call to AWS fails in words of its own.
func Distinct(errs ...error) (kept []error) {
	for _, err := range errs {
		same := func(other error) bool {
			return other.Error() == err.Error() || NeedsCredentials(other) && NeedsCredentials(err)
		}
		if err != nil && !slices.ContainsFunc(kept, same) {
			kept = append(kept, err)
		}
	}
	return kept
}
