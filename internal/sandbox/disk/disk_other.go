//go:build !linux

package disk

import (
	"context"
	"errors"
	"io"
)

var errNotLinux = errors.New("a disk is measured only inside a Linux container")

// Watch always fails, because it works only on Linux.
func Watch(context.Context, io.Writer, string, string) error { return errNotLinux }

// Measure always fails, because it works only on Linux.
func Measure(context.Context, string, string, int64) (int64, error) { return 0, errNotLinux }
