package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

// watchDisk ends with its container.
func watchDisk(ctx context.Context, _ []string) error {
	return disk.Watch(ctx, os.Stdout, path.Dir(sandbox.Program), "/")
}

// measureDisk takes the limit in bytes, and gives up when its stdin ends.
func measureDisk(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("give the limit")
	}
	limit, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // ends with the process
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	used, err := disk.Measure(ctx, sandbox.MeasuredFolder, "/proc", limit)
	if err == nil {
		_, err = fmt.Println(used)
	}
	return err
}
