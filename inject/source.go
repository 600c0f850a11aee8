package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	commandTimeout = 30 * time.Second
	maxSourceSize  = 64 << 10
)

var errSourceTooLarge = fmt.Errorf("is larger than %d KiB", maxSourceSize>>10)

// A Source says where a real credential is read from. Exactly one field is set.
// Space around the value, such as a final line break, is dropped.
type Source struct {
	Env     string   // an environment variable's name
	File    string   // a file's path
	Command []string // a program that prints it, and its arguments; no shell reads them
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
	if s.Env != "" && !variableName.MatchString(s.Env) {
		return errors.New("env takes the name of a variable, not its value")
	}
	return nil
}

func (s Source) read(ctx context.Context) (value secret, err error) {
	var raw string
	switch {
	case s.Env != "":
		raw, err = readEnv(s.Env)
	case s.File != "":
		raw, err = readFile(s.File)
	default:
		raw, err = readCommand(ctx, s.Command)
	}
	if err == nil {
		value, err = newSecret(raw)
	}
	if err != nil {
		return secret{}, fmt.Errorf("%s %w", s, err)
	}
	return value, nil
}

func readEnv(name string) (string, error) {
	value, ok := os.LookupEnv(name)
	if !ok {
		return "", errors.New("is not set")
	}
	return value, nil
}

func readFile(path string) (string, error) {
	var content boundedBuffer
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(&content, file)
	}
	if content.overflowed {
		return "", errSourceTooLarge
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return "", fmt.Errorf("cannot be read: %w", pathErr.Err)
	}
	return string(content.bytes), err
}

// readCommand drops the command's stderr, where a failing one may print the
// credential.
func readCommand(ctx context.Context, args []string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, fmt.Errorf("did not finish within %s", commandTimeout))
	defer cancel()

	var output boundedBuffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout = &output
	cmd.WaitDelay = time.Second // an agent that it started may keep the pipe open
	err := cmd.Run()
	switch {
	case output.overflowed:
		return "", fmt.Errorf("printed text that %w", errSourceTooLarge)
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return string(output.bytes), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case cmd.Process == nil:
		return "", fmt.Errorf("cannot be run (%w); the program and each argument are items of their own", cmp.Or(errors.Unwrap(err), err))
	}
	return "", fmt.Errorf("failed: %w; run it yourself to see its output", err)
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
