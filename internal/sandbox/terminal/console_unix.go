//go:build unix

package terminal

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func enableSequences(*os.File) (restore func() error, err error) {
	return func() error { return nil }, nil
}

// readInput returns nothing after a tick without input. It uses select because
// the poll of macOS does not work on a terminal.
func readInput(ctx context.Context, in *os.File, buf []byte) (int, error) {
	for fd := int(in.Fd()); ; {
		var readable unix.FdSet
		readable.Set(fd)
		patience := unix.NsecToTimeval(tick.Nanoseconds())
		switch ready, err := unix.Select(fd+1, &readable, nil, nil, &patience); {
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
