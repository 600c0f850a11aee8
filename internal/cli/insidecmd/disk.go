package insidecmd

import (
	"context"
	"errors"
	"io"
	"path"
	"strconv"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

// watchDisk reports the disk's free space on stdout until its container stops.
func watchDisk(ctx context.Context, env *command.Env, _ []string) error {
	return disk.Watch(ctx, env.Out, path.Dir(sandbox.ProgramPath), "/")
}

// measureDisk prints how many bytes the sandbox uses. Its argument is the limit in bytes. It gives up when stdin ends.
func measureDisk(ctx context.Context, env *command.Env, args []string) error {
	if len(args) != 1 {
		return errors.New("give the limit")
	}
	limit, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Nothing can interrupt a read of stdin, so this goroutine may last until the process exits.
	go func() {
		_, _ = io.Copy(io.Discard, env.In)
		cancel()
	}()
	used, err := disk.Measure(ctx, sandbox.MeasuredFolder, "/proc", limit)
	if err != nil {
		return err
	}
	return env.Resultf("%d", used)
}
