package ec2

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
)

type priceKey struct {
	endpoint string
	offer    cloud.Offer
}

type cachedPrice struct {
	Hourly float64   `json:"hourly"` // in the region's own currency
	Read   time.Time `json:"read"`
}

// priceCache keeps prices in memory and, where it has a folder, a file each.
// A cache that cannot be read or written only costs a look-up, so its errors
// are dropped.
type priceCache struct {
	dir string

	mu     sync.Mutex
	memory map[priceKey]cachedPrice
}

func (c *priceCache) get(key priceKey, life time.Duration) (float64, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.memory[key]
	if !ok && c.dir != "" {
		data, err := os.ReadFile(c.path(key))
		ok = err == nil && json.Unmarshal(data, &entry) == nil
	}
	return entry.Hourly, ok && entry.Hourly > 0 && time.Since(entry.Read).Abs() < life
}

func (c *priceCache) put(key priceKey, hourly float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memory == nil {
		c.memory = map[priceKey]cachedPrice{}
	}
	entry := cachedPrice{hourly, time.Now()}
	c.memory[key] = entry
	if c.dir == "" || os.MkdirAll(c.dir, 0o700) != nil {
		return
	}
	if data, err := json.Marshal(entry); err == nil {
		_ = os.WriteFile(c.path(key), data, 0o600)
	}
}

func (c *priceCache) path(key priceKey) string {
	sum := sha256.Sum256(fmt.Append(nil, key))
	return filepath.Join(c.dir, fmt.Sprintf("price-%x.json", sum[:8]))
}
