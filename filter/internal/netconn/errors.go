package netconn

import (
	"errors"
	"io"
	"syscall"
)

// ErrClientLeft means that the sandbox closed its connection or gave up its request.
var ErrClientLeft = errors.New("the client hung up")

// IsTimeout reports whether err comes from a deadline or a timeout.
func IsTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

// IsBroken reports whether the operating system says that a connection failed, as after a reset.
func IsBroken(err error) bool {
	_, ok := errors.AsType[syscall.Errno](err)
	return ok
}

// IsHangUp reports whether err means that the peer closed or reset the connection without
// giving a reason.
func IsHangUp(err error) bool {
	return !IsTimeout(err) && (IsBroken(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
}
