package ec2

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/samber/lo"
	"golang.org/x/sync/semaphore"

	"github.com/runnerctl/runnerctl/cloud"
)

const (
	onDemandPriceLife = 24 * time.Hour
	spotPriceLife     = 15 * time.Minute // and that of the news that a type has no price
)

// A priceList has the prices of one region and market, by type.
type priceList map[string]typePrices

type typePrices struct {
	// Hourly is in the region's own currency, by zone. An on-demand price has the zone "".
	Hourly map[string]float64 `json:"hourly"`
	Read   time.Time          `json:"read"`
}

// add keeps the higher of two prices, since a type that is sold as Capacity Blocks has a second product, priced at zero.
func (l priceList) add(instanceType, zone string, hourly float64) {
	if prices, asked := l[instanceType]; asked && hourly > prices.Hourly[zone] {
		prices.Hourly[zone] = hourly
	}
}

// of returns 0 where AWS lists no price. For spot with no zone, it returns that of the dearest.
func (l priceList) of(o cloud.Offer) float64 {
	byZone := l[o.Type].Hourly
	if zone := o.AsPriced().Zone; zone != "" {
		return byZone[zone]
	}
	return lo.Max(lo.Values(byZone))
}

// A priceBook keeps a priceList in memory and, where it has a path, in a file. A file that cannot be
// read or written only costs a look-up, so its errors are dropped.
type priceBook struct {
	life time.Duration
	path string

	list    atomic.Pointer[priceList] // a stored list is never changed
	turn    *semaphore.Weighted       // to look prices up
	failure atomic.Pointer[error]     // of the latest look-up that failed
}

func (c *Client) priceBook(region string, market cloud.Market) *priceBook {
	// The endpoint is in the key so that a simulated price never passes for a real one.
	key := fmt.Sprintln(aws.ToString(c.cfg.BaseEndpoint), region, market)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.priceBooks[key] != nil {
		return c.priceBooks[key]
	}
	b := &priceBook{life: lo.Ternary(market == cloud.Spot, spotPriceLife, onDemandPriceLife), turn: semaphore.NewWeighted(1)}
	var saved priceList
	if c.cacheDir != "" {
		sum := sha256.Sum256([]byte(key))
		b.path = filepath.Join(c.cacheDir, fmt.Sprintf("prices-%x.json", sum[:8]))
		if data, err := os.ReadFile(b.path); err != nil || json.Unmarshal(data, &saved) != nil {
			saved = nil
		}
	}
	b.list.Store(&saved)
	c.priceBooks[key] = b
	return b
}

// get has fill look up those of the types that the book lacks. Callers who ask at the same time share the
// look-up, and its failure. Beside an error, it returns the prices that it had.
func (b *priceBook) get(ctx context.Context, types []string, fill func(priceList) error) (priceList, error) {
	earlierFailure := b.failure.Load()
	known, missing := b.fresh(types)
	if len(missing) == 0 {
		return known, nil
	}
	if err := b.turn.Acquire(ctx, 1); err != nil {
		return known, err
	}
	defer b.turn.Release(1)
	if known, missing = b.fresh(types); len(missing) == 0 {
		return known, nil
	}
	if failure := b.failure.Load(); failure != earlierFailure {
		return known, *failure
	}
	if err := fill(missing); err != nil {
		if ctx.Err() == nil { // one caller's giving up is no answer for the others
			b.failure.Store(&err)
		}
		return known, err
	}
	b.save(lo.Assign(*b.list.Load(), missing))
	return lo.Assign(known, missing), nil
}

// fresh parts the types into those whose prices still hold, and the rest, which get empty entries.
func (b *priceBook) fresh(types []string) (known, missing priceList) {
	list, known, missing := *b.list.Load(), priceList{}, priceList{}
	for _, name := range types {
		prices := list[name]
		if time.Since(prices.Read).Abs() < lo.Ternary(len(prices.Hourly) == 0, spotPriceLife, b.life) {
			known[name] = prices
		} else {
			missing[name] = typePrices{map[string]float64{}, time.Now()}
		}
	}
	return known, missing
}

func (b *priceBook) save(list priceList) {
	b.list.Store(&list)
	if data, err := json.Marshal(list); err == nil && b.path != "" && os.MkdirAll(filepath.Dir(b.path), 0o700) == nil {
		_ = os.WriteFile(b.path, data, 0o600)
	}
}

func (l priceList) types() []string { return slices.Sorted(maps.Keys(l)) }
