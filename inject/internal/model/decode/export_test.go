package decode

// The tests are in another package, because they import a provider's schema.
const (
	MaxZstdWindow = maxZstdWindow
	SmallZstdSize = smallZstdSize
	Quantum       = quantum
)

var (
	ErrCorrupt     = errCorrupt
	CPUSlots       = cpuSlots
	SmallZstdSlots = smallZstdSlots
	LargeZstdSlots = largeZstdSlots
)
