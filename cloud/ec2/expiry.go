package ec2

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
)

// defaultSession is how long a role's session lasts unless more was asked for.
const defaultSession = time.Hour

// renewingSources are those from which the SDK fetches new credentials when the old ones expire.
var renewingSources = []string{
	ec2rolecreds.ProviderName, endpointcreds.ProviderName, logincreds.ProviderName, ssocreds.ProviderName,
	processcreds.ProviderName, stscreds.ProviderName, stscreds.WebIdentityProviderName,
}

// Expiry is when credentials stop working. The zero Expiry is never.
type Expiry struct {
	At time.Time
	// Certain is false where the credentials may turn out to last longer.
	Certain bool
}

// CredentialsExpiry tells how long the Client can count on its credentials.
//
// Temporary credentials in variables or a file carry no expiry, and
// configure-aws-credentials exports none. Unless AWS_CREDENTIAL_EXPIRATION
// gives it, they are taken to last an hour from when the Client was made.
func (c *Client) CredentialsExpiry(ctx context.Context) Expiry {
	if c.cfg.Credentials == nil {
		return Expiry{}
	}
	keys, err := c.cfg.Credentials.Retrieve(ctx)
	switch {
	case err != nil, slices.Contains(renewingSources, keys.Source): // the next call to AWS reports an error
		return Expiry{}
	case keys.CanExpire: // a provider of the caller's own, which may give newer ones
		return Expiry{At: keys.Expires}
	case keys.SessionToken == "":
		return Expiry{}
	}
	made := c.Now().Add(-time.Since(c.made))
	if stated, ok := StatedExpiry(keys, made); ok {
		return Expiry{At: stated, Certain: true}
	}
	return Expiry{At: made.Add(defaultSession)}
}

// StatedExpiry is AWS_CREDENTIAL_EXPIRATION, if that is about these keys. A time that had passed before they came into use
// is left over from earlier ones.
func StatedExpiry(keys aws.Credentials, inUseSince time.Time) (time.Time, bool) {
	// The aws-expiration output of configure-aws-credentials is JSON, and so has quotes.
	stated, err := time.Parse(time.RFC3339, strings.Trim(os.Getenv("AWS_CREDENTIAL_EXPIRATION"), "\" \r\n"))
	return stated, err == nil && stated.After(inUseSince) && keys.SessionToken != "" && keys.AccessKeyID == os.Getenv("AWS_ACCESS_KEY_ID")
}
