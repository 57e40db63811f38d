package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

const requestTimeout = time.Minute

// A bucket's name is easy to guess, and anybody can take it. So every call says whose it has to be.
type bucket struct {
	name, owner string
	aws         aws.Config // in the bucket's region, once it is found
	exists      bool
}

func (a *Account) bucket(name string) *bucket {
	return &bucket{name: name, owner: a.caller.AccountID, aws: a.aws.Copy()}
}

func (b *bucket) api() *s3.Client {
	return s3.NewFromConfig(b.aws, func(o *s3.Options) { o.DisableLogOutputChecksumValidationSkipped = true })
}

func (b *bucket) address(key string) string { return "s3://" + b.name + "/" + key }

// find sees whether the bucket exists, and in which region.
func (b *bucket) find(ctx context.Context) error {
	out, err := b.api().HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.name, ExpectedBucketOwner: &b.owner})
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		if reply.HTTPStatusCode() == http.StatusNotFound {
			return nil
		}
		if region := reply.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != b.aws.Region {
			b.aws.Region = region
			return b.find(ctx)
		}
	}
	if b.exists = err == nil; b.exists && aws.ToString(out.BucketRegion) != "" {
		b.aws.Region = *out.BucketRegion
	}
	return failed(fmt.Sprintf("use the bucket %s as account %s's own", b.name, b.owner), err)
}

// ensure makes the bucket if need be, and makes it private and versioned.
func (b *bucket) ensure(ctx context.Context) error {
	api, yes := b.api(), aws.Bool(true)
	if !b.exists {
		create := &s3.CreateBucketInput{Bucket: &b.name}
		if b.aws.Region != "us-east-1" { // which S3 refuses to have named
			create.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(b.aws.Region)}
		}
		if _, err := api.CreateBucket(ctx, create); err != nil && awserr.Code(err) != "BucketAlreadyOwnedByYou" {
			return failed("make the bucket "+b.name, err)
		}
		b.exists = true
	}
	_, err := api.PutPublicAccessBlock(ctx, &s3.PutPublicAccessBlockInput{
		Bucket: &b.name, ExpectedBucketOwner: &b.owner,
		PublicAccessBlockConfiguration: &types.PublicAccessBlockConfiguration{BlockPublicAcls: yes, BlockPublicPolicy: yes, IgnorePublicAcls: yes, RestrictPublicBuckets: yes},
	})
	if err == nil {
		_, err = api.PutBucketVersioning(ctx, &s3.PutBucketVersioningInput{
			Bucket: &b.name, ExpectedBucketOwner: &b.owner,
			VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
		})
	}
	return failed("make the bucket "+b.name+" private and versioned", err)
}

// closeTo keeps out the roles that machines may have. Ours are granted nothing here, but one for training often may use every bucket.
func (b *bucket) closeTo(ctx context.Context, partition string, roles []any) error {
	if len(roles) == 0 {
		return nil
	}
	resource := "arn:" + partition + ":s3:::" + b.name
	policy, err := json.Marshal(map[string]any{"Version": "2012-10-17", "Statement": []map[string]any{{
		"Sid": "MachinesStayOut", "Effect": "Deny", "Principal": map[string]string{"AWS": "*"}, "Action": "s3:*",
		"Resource":  []string{resource, resource + "/*"},
		"Condition": map[string]any{"StringEquals": map[string]any{"aws:PrincipalArn": roles}},
	}}})
	if err == nil {
		_, err = b.api().PutBucketPolicy(ctx, &s3.PutBucketPolicyInput{Bucket: &b.name, ExpectedBucketOwner: &b.owner, Policy: new(string(policy))})
	}
	return failed("close the bucket "+b.name+" to machines", err)
}

// topLevel returns the first of the objects and folders at the top of the bucket.
func (b *bucket) topLevel(ctx context.Context) (names []string, _ error) {
	if !b.exists {
		return nil, nil
	}
	out, err := b.api().ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &b.name, ExpectedBucketOwner: &b.owner, Delimiter: aws.String("/")})
	if err != nil {
		return nil, failed("list the bucket "+b.name, err)
	}
	for _, object := range out.Contents {
		names = append(names, aws.ToString(object.Key))
	}
	for _, folder := range out.CommonPrefixes {
		names = append(names, aws.ToString(folder.Prefix))
	}
	return names, nil
}

// remove deletes the bucket, with every version of all that is in it.
func (b *bucket) remove(ctx context.Context) error {
	for api, doing := b.api(), "delete the bucket "+b.name; b.exists; {
		page, err := api.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: &b.name, ExpectedBucketOwner: &b.owner})
		if err != nil {
			return failed(doing, err)
		}
		var objects []types.ObjectIdentifier
		for _, v := range page.Versions {
			objects = append(objects, types.ObjectIdentifier{Key: v.Key, VersionId: v.VersionId})
		}
		for _, m := range page.DeleteMarkers {
			objects = append(objects, types.ObjectIdentifier{Key: m.Key, VersionId: m.VersionId})
		}
		if len(objects) == 0 {
			_, err = api.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &b.name, ExpectedBucketOwner: &b.owner})
			b.exists = err != nil
			return failed(doing, err)
		}
		out, err := api.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.name, ExpectedBucketOwner: &b.owner, Delete: &types.Delete{Objects: objects}})
		if err != nil {
			return failed(doing, err)
		}
		if len(out.Errors) > 0 {
			return fmt.Errorf("cannot %s: %s: %s", doing, aws.ToString(out.Errors[0].Key), aws.ToString(out.Errors[0].Message))
		}
	}
	return nil
}
