package ec2launch

import (
	"context"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// A machine's attachments are its network interface and its spot request. They
// are tagged only for the sake of --tags, so that a launch without any asks less of IAM.

const attachmentPause = 2 * time.Second

// tagAttachments follows Terraform's launch call, which cannot tag them. It
// waits for EC2 to list them, but not once the attempt is over.
func (cr *Creator) tagAttachments(ctx, attempt context.Context, m cloud.Machine) error {
	if backend, _ := cr.engine.wait(); backend == nil || len(cr.opts.Tags) == 0 {
		return nil
	}
	ctx, release := pace.Grace(ctx, attempt, launch.OptionalTimeout)
	defer release()
	for {
		err := cr.aws.TagAttachments(ctx, m, m.Tags)
		tooNew := strings.HasSuffix(cloud.ErrorCode(err), ".NotFound")
		if !tooNew && !launch.IsOutage(err) || pace.Pause(attempt, attachmentPause) != nil {
			return err
		}
	}
}
