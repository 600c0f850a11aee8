package testnet

import (
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// HangFile makes every opening of a regular file block in the kernel, as on a file system that
// hangs, until the test ends or release is called. It takes a lease on the file, which Linux
// breaks by itself after 45 seconds.
func HangFile(t testing.TB, path string) (release func()) {
	file := Must(os.Open(path))(t)
	release = sync.OnceFunc(func() { Check(t, file.Close()) })
	t.Cleanup(release)
	Eventually(t, "a lease on "+path, func() bool { // which is refused while another has the file open
		_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		return err == nil
	})
	return release
}
