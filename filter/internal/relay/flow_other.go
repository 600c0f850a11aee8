//go:build !linux

package relay

func (f *flow) copy() { f.copyPortably() }
