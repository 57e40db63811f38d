package status

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
)

func TestTheLargestNoticeIsPublishedMaskedWithinTenSecondsAndReadWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := sandbox.New(sandbox.Options{Throttle: true})
		client := lo.Must(connect.Through(w, w.Transport())).Cloud
		secrets := "http://me:hunter2@proxy https://b.s3/x?X-Amz-Signature=abc arn:aws:iam::" + sandbox.Account + ":role/r " + sandbox.Token + " {{ssm:x}} "
		n := Notice{Errors: []string{secrets}, Pools: lo.Times(100, func(i int) Pool {
			return Pool{Name: fmt.Sprint("a/b:", i), Reason: Error, Detail: secrets + strings.Repeat("<é", 5000)}
		})}
		n.Pools[7].ExtraLabels = slices.Repeat([]string{strings.Repeat("x", 256)}, 90)
		publisher, began := Publisher{Cloud: client, Region: connect.Region, Scope: connect.Repo}, time.Now()
		read := func() []Pool {
			return new(Report).addNotices(connect.Repo, lo.Must(readNotices(t.Context(), client, []string{connect.Region}, connect.Repo)), time.Now())
		}
		if err := publisher.Publish(t.Context(), n); err != nil || time.Since(began) > 10*time.Second || len(read()) != 100 {
			t.Fatalf("after %v: %v, and %d pools", time.Since(began), err, len(read()))
		}
		for _, secret := range []string{"hunter2", "Signature", sandbox.Account, sandbox.Token} {
			if strings.Contains(fmt.Sprint(w.Parameters(connect.Region)), secret) {
				t.Errorf("%s is published", secret)
			}
		}

		n.Pools = n.Pools[1:2]
		if err := publisher.Publish(t.Context(), n); err != nil || len(read()) != 1 {
			t.Errorf("once the pools have gone: %v, and %d pools", err, len(read()))
		}
	})
}
