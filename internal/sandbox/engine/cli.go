// Package engine works on a sandbox's containers and volumes with Docker or Podman.
//
// It runs the engine's own command instead of using its API, because that command already knows
// where the user's engine is. Both engines get the same command lines, but for a few flags.
//
// Start with [CLI], which implements the supervisor's Engine interface. The flags that confine
// every container are in flags.go.
package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// callTimeout limits a command that only asks, lists, pauses or removes.
const callTimeout = 2 * time.Minute

// A CLI reaches a container engine through the docker or podman command.
type CLI struct {
	name sandbox.EngineName
}

// New returns the CLI for an engine. It does not check that the engine is installed.
func New(name sandbox.EngineName) CLI { return CLI{name} }

// command returns a command of the engine that has not been started.
func (c CLI) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(c.name), args...)
	cmd.WaitDelay = time.Second
	detach(cmd)
	return cmd
}

// stream runs a command with a stdin and a stdout, either of which may be nil. If the command
// fails, the error is the end of its stderr.
func (c CLI) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr stderrTail
	cmd := c.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	if err := cmd.Run(); err != nil {
		return cmp.Or(context.Cause(ctx), stderr.err(), fmt.Errorf("%s %s: %w", c.name, args[0], err))
	}
	return nil
}

// run runs a command and discards its stdout.
func (c CLI) run(ctx context.Context, args ...string) error {
	return c.stream(ctx, nil, nil, args...)
}

// output runs a command and returns its trimmed stdout, even if it fails.
func (c CLI) output(ctx context.Context, args ...string) (string, error) {
	var stdout strings.Builder
	err := c.stream(ctx, nil, &stdout, args...)
	return strings.TrimSpace(stdout.String()), err
}

// feed runs a command whose stdin is produced by write. If both fail, it returns the error of
// the one that ended first, which is the cause of the other.
func (c CLI) feed(ctx context.Context, write func(io.Writer) error, args ...string) error {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(writer)
		written <- err
		_ = writer.CloseWithError(err)
	}()
	errCommand := c.stream(ctx, reader, nil, args...)
	select {
	case errWrite := <-written:
		return cmp.Or(errWrite, errCommand)
	default:
		_ = reader.Close() // This makes write return.
		errWrite := <-written
		return cmp.Or(errCommand, errWrite)
	}
}

// stderrTailSize is how many bytes a stderrTail holds.
const stderrTailSize = 4 << 10

// A stderrTail is a writer that keeps the end of a command's stderr.
type stderrTail struct {
	text []byte
}

func (t *stderrTail) Write(p []byte) (int, error) {
	t.text = append(t.text, p[max(0, len(p)-stderrTailSize):]...)
	t.text = t.text[max(0, len(t.text)-stderrTailSize):]
	return len(p), nil
}

// err returns the text as an error of one line, or nil if the command printed nothing. It drops
// the program's name from a message of `sandstile inside`, which would otherwise show it twice.
func (t *stderrTail) err() error {
	line := bytes.Join(bytes.Fields(t.text), []byte(" "))
	if len(line) == 0 {
		return nil
	}
	return errors.New(strings.TrimPrefix(string(line), "sandstile: "))
}
