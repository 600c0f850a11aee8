package diskreserve

import "golang.org/x/sys/unix"

// blockSize returns the unit of the block counts in volume. On Linux that is Frsize. Bsize is only
// the best size for a transfer, and is far larger on virtiofs.
func blockSize(volume *unix.Statfs_t) uint64 { return uint64(volume.Frsize) }
