//go:build !linux

package terminal

import (
	"errors"
	"io"
	"os/exec"
)

var errNotLinux = errors.New("a terminal is served only inside a Linux sandbox")

// Serve fails, because it needs Linux.
func Serve(io.Reader, io.Writer, *exec.Cmd) (exitCode int, err error) {
	return 0, errNotLinux
}

// Foreground fails, because it needs Linux.
func Foreground([]string) (exitCode int, err error) { return 0, errNotLinux }
