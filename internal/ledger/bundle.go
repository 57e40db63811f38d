package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger/store"
)

// bundleReuse is far below the day for which the bucket keeps a bundle.
const bundleReuse = 10 * time.Minute

// uploadedBundle is the latest one, which the other machines of a launch share.
type uploadedBundle struct {
	data []byte
	key  string
	at   time.Time
}

// InBucket reports whether the ledger is in S3, where it can carry bundles.
func (l *Ledger) InBucket() bool {
	_, ok := l.store.(*store.S3)
	return ok
}

// ShareBundle returns an address from which anyone can fetch the bundle, from now and for so long. The ledger must be InBucket.
func (l *Ledger) ShareBundle(ctx context.Context, bundle []byte, now time.Time, lasts time.Duration) (url string, err error) {
	latest := l.bundle.Load()
	if latest == nil || time.Since(latest.at) > bundleReuse || !bytes.Equal(latest.data, bundle) {
		latest = &uploadedBundle{bundle, "bundles/" + rand.Text() + ".gz", time.Now()}
		if err := l.create(ctx, latest.key, bundle); err != nil {
			return "", err
		}
		l.bundle.Store(latest)
	}
	return l.store.(*store.S3).Presign(ctx, latest.key, now, lasts)
}
