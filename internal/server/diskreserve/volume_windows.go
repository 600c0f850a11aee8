package diskreserve

import (
	"os"

	"golang.org/x/sys/windows"
)

var fullErrors = []error{ErrFull, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL}

// availableSpace returns how many bytes this user may still write to the folder's volume.
func availableSpace(folder string) (int64, error) {
	var available uint64
	name, err := windows.UTF16PtrFromString(folder)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &available, nil, nil)
	}
	if err != nil {
		return 0, &os.PathError{Op: "GetDiskFreeSpaceEx", Path: folder, Err: err}
	}
	return int64(min(available, unlimited)), nil
}
