package diskreserve

import "golang.org/x/sys/unix"

// blockSize returns the unit of the block counts in volume.
func blockSize(volume *unix.Statfs_t) uint64 { return uint64(volume.Bsize) }
