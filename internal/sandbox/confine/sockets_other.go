//go:build !linux

package confine

func restrictSockets(Options) error { return nil }
