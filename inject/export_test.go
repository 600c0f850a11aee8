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

// SetFileTimeout changes the limit, until the test ends or restore is called.
func SetFileTimeout(t testing.TB, limit time.Duration) (restore func()) {
	usual := fileTimeout
	fileTimeout, restore = limit, func() { fileTimeout = usual }
	t.Cleanup(restore)
	return restore
}

// Age makes c believe that its source was read that much earlier.
func (c *Credential) Age(by time.Duration) {
	c.supply.mu.Lock()
	defer c.supply.mu.Unlock()
	for _, at := range []*time.Time{&c.supply.readAt, &c.supply.pausedUntil, &c.supply.doubtsUntil} {
		*at = at.Add(-by)
	}
	if r := c.supply.reading; r != nil {
		r.overdue = r.overdue.Add(-by)
	}
}

// BreakRunning makes running c's command panic, until mend is called.
func (c *Credential) BreakRunning() (mend func()) {
	command := c.supply.source.Command
	c.supply.source.Command = nil
	return func() { c.supply.source.Command = command }
}

// BreakAccepting makes taking c's next value panic with a text that has word in it,
// until mend is called.
func (c *Credential) BreakAccepting(word string) (mend func()) {
	headers := c.supply.profile.Headers
	c.supply.profile.Headers = map[string]template{"X-Broken": template("${" + word + "}")}
	return func() { c.supply.profile.Headers = headers }
}
