//go:build !linux

package relay

func (c *copier) copy() { c.copyPortable() }

// waitReadable is never called on this system, because copy returns only when the direction has ended.
func (c *copier) waitReadable() {}
