// Package source reads a real credential from an environment variable, a file or a command, and
// keeps it up to date.
//
// Start with [Cache] in cache.go, which decides when a source is read again. A [Parser] turns the
// content of a source into a [SignIn], whose token is a [Secret]. Where a source only says how to get a
// token from a cloud, fetch.go keeps that token. No error of this package quotes the content of a source.
//
// Most errors are phrased as a predicate, such as "is empty", because the cache puts the
// description of the source in front of them.
package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"time"
)

// maxContentSize leaves room for the MCP servers' tokens in Claude Code's sign-in.
const maxContentSize = 1 << 20

var errTooLarge = fmt.Errorf("is larger than %d MiB", maxContentSize>>20)

// Config says where a credential is read from. It has the fields of inject.Source, which
// documents and validates them.
type Config struct {
	Env        string
	File       string
	Command    []string
	Refresh    time.Duration
	Renew      []string
	AWSProfile string
}

// String describes the source. It leaves out a command's arguments, which may be secret, and it
// shortens a variable name that could be a token pasted by mistake.
func (c Config) String() string {
	switch {
	case c.Env != strings.ToUpper(c.Env):
		return "variable " + c.Env[:min(len(c.Env), 4)] + "..."
	case c.Env != "":
		return "variable " + c.Env
	case c.File != "":
		return "file " + c.File
	case len(c.Command) > 0:
		program, _, _ := strings.Cut(c.Command[0], " ")
		return "command " + program
	case c.AWSProfile != "":
		return "AWS profile " + c.AWSProfile
	}
	return "AWS's credential chain" // No other credential is valid without a source.
}

func readEnv(name string) ([]byte, error) {
	value, ok := os.LookupEnv(name)
	if !ok {
		return nil, errors.New("is not set")
	}
	return []byte(value), nil
}

func readFile(name string) (_ []byte, err error) {
	defer recoverPanic(&err)
	file, err := os.Open(name)
	if err != nil {
		return nil, unreadableError(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxContentSize+1))
	switch {
	case err != nil:
		return nil, unreadableError(err)
	case len(content) > maxContentSize:
		return nil, errTooLarge
	}
	return content, nil
}

func unreadableError(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err // The description of the source already names the path.
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// readCommand runs a command and returns its standard output. It discards the standard error,
// where a failing command may print the credential.
func readCommand(ctx context.Context, args []string, timeout time.Duration) (_ []byte, err error) {
	defer recoverPanic(&err)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("did not finish within %s", timeout))
	defer cancel()

	var output limitedBuffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout = &output
	cmd.WaitDelay = time.Second // A daemon that the command started may keep the pipe open.
	killProcessGroupOnCancel(cmd)
	err = cmd.Run()
	switch {
	case output.overflowed:
		return nil, fmt.Errorf("printed text that %w", errTooLarge)
	case err == nil && len(bytes.TrimSpace(output.bytes)) == 0:
		return nil, errors.New("printed nothing")
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return output.bytes, nil
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, errors.New("was stopped")
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case cmd.Process == nil && strings.Contains(args[0], " "):
		return nil, errors.New("cannot be run; the program and each argument are items of their own")
	case cmd.Process == nil:
		return nil, fmt.Errorf("cannot be run: %w", cmp.Or(errors.Unwrap(err), err))
	}
	return nil, fmt.Errorf("failed: %w; run it yourself to see its output", err)
}

// A limitedBuffer collects up to maxContentSize bytes, and fails the write that exceeds them.
type limitedBuffer struct {
	bytes      []byte
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.bytes)+len(p) > maxContentSize {
		b.overflowed = true
		return 0, errTooLarge
	}
	b.bytes = append(b.bytes, p...)
	return len(p), nil
}

// recoverPanic, when deferred, turns a panic into an error. Sources are read on goroutines that no
// request owns, where a panic would end the process instead of failing one credential. The error
// names the innermost line of this package on the stack. It leaves out the panic's value, which
// may quote the source.
func recoverPanic(err *error) {
	if recover() == nil {
		return
	}
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	self, more := frames.Next()
	frame := self
	for more {
		frame, more = frames.Next()
		if path.Dir(frame.File) == path.Dir(self.File) {
			break
		}
	}
	*err = fmt.Errorf("was not read, because of a bug in Sandstile: a panic at %s:%d", path.Base(frame.File), frame.Line)
}
