package repo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A git runs the program for one repository.
type git struct {
	dir      string
	env      []string
	settings []string
}

// redirecting are the variables that lead git to another repository, as they do in a hook.
var redirecting = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_CONFIG"}

// hostGit has the user's configuration, but neither writes nor fetches.
func hostGit(dir string) git {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(redirecting, name)
	})
	// Not every git knows GIT_NO_LAZY_FETCH, so no protocol is allowed either.
	env = append(env, "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none")
	return git{dir: dir, env: env, settings: []string{"core.fsmonitor=false"}}
}

// initGit makes a repository in gitDir, and returns a git that has no other configuration.
func initGit(ctx context.Context, gitDir, workTree, format string) (git, error) {
	g := git{
		dir: workTree,
		env: []string{
			"PATH=" + os.Getenv("PATH"), "GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree,
			"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1", "GIT_DEFAULT_REF_FORMAT=files",
		},
		// A name that is unsafe only on Windows is not left out, so that the host can refuse it by name.
		settings: []string{"core.protectNTFS=false", "core.safecrlf=false"},
	}
	if err := g.do(ctx, nil, "init", "--quiet", "--template=", "--object-format="+format); err != nil {
		return git{}, err
	}
	return g, os.Mkdir(filepath.Join(gitDir, "info"), 0o755)
}

func (g git) with(variables ...string) git {
	g.env = slices.Concat(g.env, variables)
	return g
}

// A gitError is a run of git that failed.
type gitError struct {
	command string
	said    string
	cause   error
}

func (e *gitError) Unwrap() error { return e.cause }

func (e *gitError) Error() string {
	if e.said == "" {
		return fmt.Sprintf("git %s: %v", e.command, e.cause)
	}
	// It can repeat file names that the agent chose, so it is quoted.
	return fmt.Sprintf("git %s: %q", e.command, e.said[max(0, len(e.said)-1000):])
}

// omissions are what git says when it leaves files out and still succeeds.
var omissions = []string{"warning: could not open directory", "Ignoring path "}

func (g git) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var options []string
	for _, setting := range g.settings {
		options = append(options, "-c", setting)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir, cmd.Env = g.dir, g.with("LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1").env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("git is not installed, or not on the PATH; install git 2.39 or later")
	case err != nil:
		return &gitError{args[0], strings.TrimSpace(stderr.String()), err}
	}
	for line := range strings.Lines(stderr.String()) {
		if slices.ContainsFunc(omissions, func(prefix string) bool { return strings.HasPrefix(line, prefix) }) {
			return &gitError{args[0], strings.TrimSpace(line), errors.New("files were left out")}
		}
	}
	return nil
}

// do is for a command whose output does not matter.
func (g git) do(ctx context.Context, stdin io.Reader, args ...string) error {
	return g.run(ctx, stdin, nil, args...)
}

// text returns the output without its last line break.
func (g git) text(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var out strings.Builder
	err := g.run(ctx, stdin, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// lookUp is for a command that exits with 1 when there is no answer, and returns "" then.
func (g git) lookUp(ctx context.Context, args ...string) (string, error) {
	out, err := g.text(ctx, nil, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", nil
	}
	return out, err
}

// list returns the records of a command that was given -z.
func (g git) list(ctx context.Context, args ...string) ([]string, error) {
	var out strings.Builder
	err := g.run(ctx, nil, &out, args...)
	return strings.FieldsFunc(out.String(), func(r rune) bool { return r == 0 }), err
}

// feed gives records to a command that was given -z. With none, it does not run it.
func (g git) feed(ctx context.Context, records []string, args ...string) error {
	if len(records) == 0 {
		return nil
	}
	return g.do(ctx, terminated(records, 0), args...)
}

// commits returns the commits that names lead to. It skips a name that leads to none.
func (g git) commits(ctx context.Context, names []string) ([]string, error) {
	out, err := g.text(ctx, lines(names), "rev-list", "--no-walk", "--ignore-missing", "--stdin")
	return strings.Fields(out), err
}

// emptyID returns the id of the empty "tree" or "blob".
func (g git) emptyID(ctx context.Context, kind string) (string, error) {
	return g.text(ctx, nil, "hash-object", "-t", kind, "--stdin")
}

func lines(records []string) io.Reader { return terminated(records, '\n') }

func terminated(records []string, end byte) *bytes.Buffer {
	var b bytes.Buffer
	for _, record := range records {
		b.WriteString(record)
		b.WriteByte(end)
	}
	return &b
}
