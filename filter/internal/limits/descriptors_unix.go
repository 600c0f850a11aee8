//go:build unix

package limits

import "syscall"

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return maxDescriptors
	}
	return int(min(limit.Cur, maxDescriptors))
}
