//go:build !linux

package toolsetup

func (setup) apt() error { return nil }
