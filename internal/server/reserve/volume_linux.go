package reserve

import "golang.org/x/sys/unix"

// blockSize is the unit of the counts. On Linux, Bsize is only the best size for a transfer,
// which is far larger on virtiofs.
func blockSize(volume *unix.Statfs_t) uint64 { return uint64(volume.Frsize) }
