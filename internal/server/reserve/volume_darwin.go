package reserve

import "golang.org/x/sys/unix"

// blockSize is the unit of the counts.
func blockSize(volume *unix.Statfs_t) uint64 { return uint64(volume.Bsize) }
