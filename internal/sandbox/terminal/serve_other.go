//go:build !linux

package terminal

import (
	"errors"
	"io"
	"os/exec"
)

var errNotLinux = errors.New("a terminal is served only inside a Linux sandbox")

// Serve is the container's end, and needs Linux.
func Serve(io.Reader, io.Writer, *exec.Cmd) (exitCode int, err error) {
	return 0, errNotLinux
}

// Foreground runs under Serve, and needs Linux too.
func Foreground([]string) (exitCode int, err error) { return 0, errNotLinux }
