//go:build !linux

package relay

func (f *flow) copy() { f.copyPortably() }

// await is never needed, since copy goes on to the end.
func (f *flow) await() {}
