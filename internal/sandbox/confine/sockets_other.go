//go:build !linux

package confine

func sockets(Options) error { return nil }
