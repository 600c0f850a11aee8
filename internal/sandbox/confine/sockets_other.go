//go:build !linux

package confine

func restrictSockets(bool) error { return nil }
