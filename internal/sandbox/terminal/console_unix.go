//go:build unix

package terminal

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// enableEscapeSequences does nothing, because Unix terminals always interpret them.
func enableEscapeSequences(*os.File) (restore func() error, err error) {
	return func() error { return nil }, nil
}

// readInput reads from the terminal, and returns 0 bytes after pollInterval without input. It uses
// select(2) because poll(2) does not work on terminals in macOS.
func readInput(ctx context.Context, in *os.File, buf []byte) (int, error) {
	for fd := int(in.Fd()); ; {
		var readable unix.FdSet
		readable.Set(fd)
		timeout := unix.NsecToTimeval(pollInterval.Nanoseconds())
		switch ready, err := unix.Select(fd+1, &readable, nil, nil, &timeout); {
		case errors.Is(err, unix.EINTR):
		case err != nil, ready == 0:
			return 0, err
		case ctx.Err() != nil:
			return 0, ctx.Err()
		default:
			return in.Read(buf)
		}
	}
}
