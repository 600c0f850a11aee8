package inject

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

// maxSourceSize leaves room for the MCP servers' tokens in Claude Code's sign-in.
const maxSourceSize = 1 << 20

// commandTimeout leaves a person time to unlock a keychain. Tests shorten it.
var commandTimeout = 30 * time.Second

// fileTimeout is how long a file may take to answer before its credential counts as failed.
// Tests shorten it.
var fileTimeout = 5 * time.Second

var errSourceTooLarge = fmt.Errorf("is larger than %d MiB", maxSourceSize>>20)

// A Source says where a real credential is read from: one of Env, File and
// Command. It holds the value alone, or the JSON in which the profile's agent
// keeps its sign-in. Space around that, such as a final line break, is dropped.
//
// A file is read again when it has changed, and a command is run again when its
// token has expired. So is either after the credential's host has answered 401.
type Source struct {
	Env     string   // an environment variable's name
	File    string   // a file's path
	Command []string // a program that prints it, and its arguments; no shell reads them

	// Refresh is how long a command's result is used. Zero means five minutes.
	Refresh time.Duration
}

// String describes the source. It leaves out a command's arguments, which may be
// secret themselves, and a variable's name that could be a token pasted by mistake.
func (s Source) String() string {
	switch {
	case s.Env != strings.ToUpper(s.Env):
		return "variable " + s.Env[:min(len(s.Env), 4)] + "..."
	case s.Env != "":
		return "variable " + s.Env
	case s.File != "":
		return "file " + s.File
	case len(s.Command) > 0:
		program, _, _ := strings.Cut(s.Command[0], " ")
		return "command " + program
	}
	return "no source"
}

func (s Source) validate() error {
	given := 0
	for _, set := range []bool{s.Env != "", s.File != "", len(s.Command) > 0} {
		if set {
			given++
		}
	}
	if given != 1 {
		return errors.New("give exactly one of env, file and command")
	}
	if s.Refresh < 0 || s.Refresh > 0 && len(s.Command) == 0 {
		return errors.New("refresh is a time above zero, and only for a command: a file is read again when it changes")
	}
	if s.Env != "" && !variableName.MatchString(s.Env) {
		return errors.New("env takes the name of a variable, not its value")
	}
	return nil
}

// onPanic, deferred, keeps a panic to one credential: a source is also read on
// goroutines that no request owns. The fault says where it was, but leaves out the
// panic's value, which may quote the source.
func onPanic(report func(fault error)) {
	if recover() == nil {
		return
	}
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	self, more := frames.Next()
	at := self
	for more {
		if at, more = frames.Next(); path.Dir(at.File) == path.Dir(self.File) {
			break
		}
	}
	report(fmt.Errorf("was not read, because of a bug in Sandstile: a panic at %s:%d", path.Base(at.File), at.Line))
}

func readEnv(name string) ([]byte, error) {
	value, ok := os.LookupEnv(name)
	if !ok {
		return nil, errors.New("is not set")
	}
	return []byte(value), nil
}

func readFile(path string) (_ []byte, err error) {
	defer onPanic(func(fault error) { err = fault })
	var content boundedBuffer
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(&content, file)
	}
	switch {
	case content.overflowed:
		return nil, errSourceTooLarge
	case err != nil:
		return nil, unreadable(err)
	}
	return content.bytes, nil
}

func unreadable(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err // the source's name has the path
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// readCommand drops the command's stderr, where a failing one may print the
// credential.
func readCommand(ctx context.Context, args []string) (_ []byte, err error) {
	defer onPanic(func(fault error) { err = fault })
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, fmt.Errorf("did not finish within %s", commandTimeout))
	defer cancel()

	var output boundedBuffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout = &output
	cmd.WaitDelay = time.Second // an agent that it started may keep the pipe open
	cancelChildrenToo(cmd)
	err = cmd.Run()
	switch {
	case output.overflowed:
		return nil, fmt.Errorf("printed text that %w", errSourceTooLarge)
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

type boundedBuffer struct {
	bytes      []byte
	overflowed bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.overflowed = len(b.bytes)+len(p) > maxSourceSize; b.overflowed {
		return 0, errSourceTooLarge
	}
	b.bytes = append(b.bytes, p...)
	return len(p), nil
}
