package testenv

import (
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// HangFile makes every attempt to open a regular file block in the kernel, as on a file system
// that hangs, until the test ends or release is called. It works by taking a lease on the
// file, which Linux breaks after 45 seconds.
func HangFile(t testing.TB, path string) (release func()) {
	file := assert.Must(os.Open(path))(t)
	release = sync.OnceFunc(func() { assert.NoError(t, file.Close()) })
	t.Cleanup(release)
	// Linux refuses the lease while anything else has the file open.
	assert.Eventually(t, "a lease on "+path, func() bool {
		_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		return err == nil
	})
	return release
}
