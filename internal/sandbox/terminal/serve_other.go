//go:build !linux

package terminal

import (
	"errors"
	"io"
	"os/exec"
)

// Serve is the container's end, and needs Linux.
func Serve(io.Reader, io.Writer, *exec.Cmd) (exitCode int, err error) {
	return 0, errors.New("a terminal is served only inside a Linux sandbox")
}
