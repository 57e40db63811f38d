// Package awsconfig loads the AWS configuration for a process that may outlive its credentials.
package awsconfig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/middleware"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

// rejectionPause keeps credentials that AWS goes on rejecting from being fetched for every call.
const rejectionPause = 30 * time.Second

// Load is the SDK's default chain of variables, files and roles. The SDK reads its files only once.
// These credentials are read again when one of the files changes, and after AWS has rejected them.
func Load(ctx context.Context, client aws.HTTPClient) (aws.Config, error) {
	r := &reloader{client: client, files: filesNow()}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client))
	if err != nil {
		return cfg, fmt.Errorf("cannot load the AWS configuration: %w. Check AWS_PROFILE and ~/.aws/config", err)
	}
	r.provider, cfg.Credentials = cfg.Credentials, r
	cfg.APIOptions = append(cfg.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("NoteRejection", r.noteRejection), middleware.Before)
	})
	return cfg, nil
}

type reloader struct {
	client   aws.HTTPClient
	rejected atomic.Bool

	mu       sync.Mutex
	provider aws.CredentialsProvider
	files    string
	loaded   time.Time
}

func (r *reloader) Retrieve(ctx context.Context) (aws.Credentials, error) {
	return r.current(ctx).Retrieve(ctx)
}

// current keeps the old provider where the files cannot be loaded, as when one is half written.
func (r *reloader) current(ctx context.Context) aws.CredentialsProvider {
	r.mu.Lock()
	defer r.mu.Unlock()
	if files := filesNow(); files != r.files || r.rejected.Load() && time.Since(r.loaded) > rejectionPause {
		r.files, r.loaded = files, time.Now()
		r.rejected.Store(false)
		if cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(r.client)); err == nil {
			r.provider = cfg.Credentials
		}
	}
	return r.provider
}

func (r *reloader) noteRejection(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleInitialize(ctx, in)
	if awserr.NeedsCredentials(err) {
		r.rejected.Store(true)
	}
	return out, metadata, err
}

// filesNow is a text that changes when the credentials file or the configuration file does.
func filesNow() (state string) {
	for _, path := range []string{
		cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename()),
		cmp.Or(os.Getenv("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename()),
	} {
		if info, err := os.Stat(path); err == nil {
			state += fmt.Sprintln(path, info.ModTime(), info.Size())
		}
	}
	return state
}
