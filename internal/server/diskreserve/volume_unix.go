//go:build unix

package diskreserve

import (
	"os"

	"golang.org/x/sys/unix"
)

var fullErrors = []error{ErrFull, unix.ENOSPC, unix.EDQUOT}

// availableSpace returns how many bytes this user may still write to the folder's volume.
func availableSpace(folder string) (int64, error) {
	var volume unix.Statfs_t
	if err := unix.Statfs(folder, &volume); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: folder, Err: err}
	}
	if volume.Blocks == 0 { // The file system does not report its size.
		return unlimited, nil
	}
	return int64(min(volume.Bavail*blockSize(&volume), unlimited)), nil
}
