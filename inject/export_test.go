package inject

import (
	"testing"
	"time"
)

// SetCommandTimeout changes the limit until the test ends.
func SetCommandTimeout(t testing.TB, limit time.Duration) {
	usual := commandTimeout
	commandTimeout = limit
	t.Cleanup(func() { commandTimeout = usual })
}

// Age makes c believe that its source was read that much earlier.
func (c *Credential) Age(by time.Duration) {
	c.supply.mu.Lock()
	defer c.supply.mu.Unlock()
	for _, at := range []*time.Time{&c.supply.readAt, &c.supply.pausedUntil, &c.supply.doubtsUntil} {
		*at = at.Add(-by)
	}
}
