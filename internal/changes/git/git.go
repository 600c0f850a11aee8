// Package git runs the program, with as much of the user's set-up as each job can trust.
package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A Git runs the program for one repository.
type Git struct {
	Dir      string
	env      []string
	settings []string
}

// redirecting are the variables that lead git to another repository, as they do in a hook.
var redirecting = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_CONFIG"}

// User has the user's configuration and access. It runs no hook, since hooks often run
// files of the work tree, which may have come from a sandbox.
func User(dir string) Git { return configured(dir).Set("core.hooksPath=" + os.DevNull) }

func configured(dir string) Git {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(redirecting, name)
	})
	return Git{Dir: dir, env: env, settings: []string{"core.fsmonitor=false"}}
}

// Reader has the user's configuration, but neither writes nor fetches.
func Reader(dir string) Git {
	// Not every git knows GIT_NO_LAZY_FETCH, so no protocol is allowed either.
	return configured(dir).With("GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none")
}

// Init makes a repository in gitDir, and returns a Git that has no other configuration.
// So it knows no hook, filter or other program that it could run.
func Init(ctx context.Context, gitDir, workTree, format string) (Git, error) {
	g := Git{
		Dir: workTree,
		env: []string{
			"PATH=" + os.Getenv("PATH"), "GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree,
			"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1", "GIT_DEFAULT_REF_FORMAT=files",
		},
		// A name that is unsafe only on Windows is not left out, so that the host can refuse it by name.
		settings: []string{"core.protectNTFS=false", "core.safecrlf=false"},
	}
	if err := g.Do(ctx, nil, "init", "--quiet", "--template=", "--object-format="+format); err != nil {
		return Git{}, err
	}
	return g, os.Mkdir(filepath.Join(gitDir, "info"), 0o755)
}

// Borrow is [Init] for a scratch repository that can read the objects of lender's.
func Borrow(ctx context.Context, gitDir, workTree string, lender Git) (Git, error) {
	format, errFormat := lender.Format(ctx)
	objects, errObjects := lender.Path(ctx, "objects")
	if err := cmp.Or(errFormat, errObjects); err != nil {
		return Git{}, err
	}
	g, err := Init(ctx, gitDir, workTree, format)
	if err != nil {
		return Git{}, err
	}
	return g, os.WriteFile(filepath.Join(gitDir, "objects", "info", "alternates"), []byte(objects+"\n"), 0o600)
}

// With adds variables, each like NAME=value.
func (g Git) With(variables ...string) Git {
	g.env = slices.Concat(g.env, variables)
	return g
}

// Set adds configuration, each like core.name=value.
func (g Git) Set(settings ...string) Git {
	g.settings = slices.Concat(g.settings, settings)
	return g
}

// Environment returns the variables, for a program that runs git in turn.
func (g Git) Environment() []string { return slices.Clone(g.env) }

// An Error is a run of git that failed.
type Error struct {
	Said    string
	command string
	cause   error
}

func (e *Error) Unwrap() error { return e.cause }

// maxSaid is how much of the end of git's message an error repeats.
const maxSaid = 1000

func (e *Error) Error() string {
	if e.Said == "" {
		return fmt.Sprintf("git %s: %v", e.command, e.cause)
	}
	said := e.Said
	if len(said) > maxSaid { // No word is cut, since half a credential could not be recognised and redacted.
		said = "…" + strings.TrimLeftFunc(said[len(said)-maxSaid:], func(r rune) bool { return !unicode.IsSpace(r) })
	}
	return fmt.Sprintf("git %s: %s", e.command, oneLine(said))
}

// terminalStyles are the colours and the like that a remote's hook may print.
var terminalStyles = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// oneLine returns git's message as a line of plain text. That can repeat a remote's words and the
// agent's file names, so any character that is not printable is spelled out.
func oneLine(said string) string {
	var out strings.Builder
	separator := ""
	for line := range strings.FieldsFuncSeq(terminalStyles.ReplaceAllString(said, ""), func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.Join(strings.Fields(line), " ")
		if line == "" || line == "remote:" || line == "hint:" {
			continue
		}
		out.WriteString(separator)
		for _, r := range line {
			if unicode.IsPrint(r) {
				out.WriteRune(r)
			} else {
				out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			}
		}
		if separator = "; "; strings.ContainsAny(line[len(line)-1:], ".,:;!?") {
			separator = " "
		}
	}
	return out.String()
}

// SaidNo reports whether git exited with 1, by which many of its commands answer no.
func SaidNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

// omissions are what git says when it leaves files out and still succeeds.
var omissions = []string{"warning: could not open directory", "Ignoring path "}

// Run runs a command. Either stream may be nil.
func (g Git) Run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var options []string
	for _, setting := range g.settings {
		options = append(options, "-c", setting)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir, cmd.Env = g.Dir, g.With("LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1").env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("git is not installed, or not on the PATH; install git 2.39 or later")
	case err != nil:
		return &Error{strings.TrimSpace(stderr.String()), args[0], err}
	}
	for line := range strings.Lines(stderr.String()) {
		if slices.ContainsFunc(omissions, func(prefix string) bool { return strings.HasPrefix(line, prefix) }) {
			return &Error{strings.TrimSpace(line), args[0], errors.New("files were left out")}
		}
	}
	return nil
}

// Do is for a command whose output does not matter.
func (g Git) Do(ctx context.Context, stdin io.Reader, args ...string) error {
	return g.Run(ctx, stdin, nil, args...)
}

// Text returns the output without its last line break.
func (g Git) Text(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var out strings.Builder
	err := g.Run(ctx, stdin, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// LookUp is for a command that exits with 1 when there is no answer, and returns "" then.
func (g Git) LookUp(ctx context.Context, args ...string) (string, error) {
	out, err := g.Text(ctx, nil, args...)
	if SaidNo(err) {
		return "", nil
	}
	return out, err
}

// List returns the records of a command that was given -z.
func (g Git) List(ctx context.Context, args ...string) ([]string, error) {
	var out strings.Builder
	err := g.Run(ctx, nil, &out, args...)
	return strings.FieldsFunc(out.String(), func(r rune) bool { return r == 0 }), err
}

// Feed gives records to a command that was given -z. With none, it does not run it.
func (g Git) Feed(ctx context.Context, records []string, args ...string) error {
	if len(records) == 0 {
		return nil
	}
	return g.Do(ctx, terminated(records, 0), args...)
}

// Lines returns the input of a command that reads a record from each line.
func Lines(records []string) *bytes.Buffer { return terminated(records, '\n') }

func terminated(records []string, end byte) *bytes.Buffer {
	var b bytes.Buffer
	for _, record := range records {
		b.WriteString(record)
		b.WriteByte(end)
	}
	return &b
}
