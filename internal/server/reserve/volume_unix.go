//go:build unix

package reserve

import (
	"os"

	"golang.org/x/sys/unix"
)

var fullErrors = []error{ErrFull, unix.ENOSPC, unix.EDQUOT}

func availableIn(folder string) (int64, error) {
	var volume unix.Statfs_t
	if err := unix.Statfs(folder, &volume); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: folder, Err: err}
	}
	if volume.Blocks == 0 { // the file system does not say
		return unlimited, nil
	}
	return int64(min(volume.Bavail*blockSize(&volume), unlimited)), nil
}
