//go:build !linux

package toolsetup

// setUpApt does nothing on systems other than Linux.
func (installer) setUpApt() error { return nil }
