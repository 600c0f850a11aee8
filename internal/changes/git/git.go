// Package git runs the git program, with only as much of the user's configuration as each job can trust.
//
// Start with [Git] and its constructors in git.go. [AsUser] has the user's configuration and access,
// [ReadOnly] is the same but read-only, and [Init] and [InitWithAlternates] create repositories that have no
// configuration at all. The other files wrap the plumbing commands for objects, trees, the index and remotes.
package git

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// A Git runs git commands in one repository. It is a value, so adding variables or settings makes a copy.
type Git struct {
	Dir string // the working directory of the commands

	env    []string
	config []string
	format string // the object format, or "" if git has to be asked
}

// repositoryVariables point git at another repository. Git sets them when it runs a hook.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_CONFIG",
}

// AsUser returns a Git with the user's configuration and access. It runs no hooks, because hooks
// often run files of the work tree, which may have come from a sandbox.
func AsUser(dir string) Git { return withUserConfig(dir).WithConfig("core.hooksPath=" + os.DevNull) }

// ReadOnly returns a Git with the user's configuration that neither writes nor fetches.
func ReadOnly(dir string) Git {
	// Older versions of git ignore GIT_NO_LAZY_FETCH, so all protocols are forbidden as well.
	return withUserConfig(dir).WithEnv("GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none")
}

func withUserConfig(dir string) Git {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
	return Git{Dir: dir, env: env, config: []string{"core.fsmonitor=false"}}
}

// Init creates a repository in gitDir with the given object format. The Git that it returns reads
// no other configuration, so it knows no hook, filter or other program that it could run.
func Init(ctx context.Context, gitDir, workTree, format string) (Git, error) {
	g := Git{
		Dir: workTree,
		env: []string{
			"PATH=" + os.Getenv("PATH"), "GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree,
			"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1", "GIT_DEFAULT_REF_FORMAT=files",
		},
		// Git would silently skip a name that is unsafe only on Windows. The host must see it to refuse it by name.
		config: []string{"core.protectNTFS=false", "core.safecrlf=false"},
		format: format,
	}
	if err := g.Exec(ctx, nil, "init", "--quiet", "--template=", "--object-format="+format); err != nil {
		return Git{}, err
	}
	return g, os.Mkdir(filepath.Join(gitDir, "info"), 0o755)
}

// InitWithAlternates is like [Init], but the new repository can also read the objects of source.
func InitWithAlternates(ctx context.Context, gitDir, workTree string, source Git) (Git, error) {
	out, err := source.Output(ctx, nil, "rev-parse", "--show-object-format", "--path-format=absolute", "--git-path", "objects")
	if err != nil {
		return Git{}, err
	}
	format, objects, _ := strings.Cut(out, "\n")
	g, err := Init(ctx, gitDir, workTree, format)
	if err != nil {
		return Git{}, err
	}
	return g, os.WriteFile(filepath.Join(gitDir, AlternatesFile), []byte(filepath.FromSlash(objects)+"\n"), 0o600)
}

// WithEnv returns a copy of g with more environment variables, each in the form NAME=value.
func (g Git) WithEnv(variables ...string) Git {
	g.env = slices.Concat(g.env, variables)
	return g
}

// WithConfig returns a copy of g with more configuration settings, each in the form section.key=value.
func (g Git) WithConfig(settings ...string) Git {
	g.config = slices.Concat(g.config, settings)
	return g
}

// WithWorkTree returns a copy of g that uses dir as its work tree.
func (g Git) WithWorkTree(dir string) Git {
	g.Dir = dir
	return g.WithEnv("GIT_WORK_TREE=" + dir)
}

// Environment returns g's environment variables, for starting a program that runs git itself.
func (g Git) Environment() []string { return slices.Clone(g.env) }

// skippedFileWarnings start the lines that git prints when it skips files and still exits with 0.
var skippedFileWarnings = []string{"warning: could not open directory", "Ignoring path "}

// Run runs a git command. Both stdin and stdout may be nil. If git fails, or warns that it has
// skipped files, the error is an [*Error].
func (g Git) Run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var options []string
	for _, setting := range g.config {
		options = append(options, "-c", setting)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir = g.Dir
	cmd.Env = g.WithEnv("LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1").env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("git is not installed, or not on the PATH; install git 2.39 or later")
	case err != nil:
		return &Error{Stderr: strings.TrimSpace(stderr.String()), command: args[0], cause: err}
	}
	for line := range strings.Lines(stderr.String()) {
		if slices.ContainsFunc(skippedFileWarnings, func(prefix string) bool { return strings.HasPrefix(line, prefix) }) {
			return &Error{Stderr: strings.TrimSpace(line), command: args[0], cause: errors.New("files were left out")}
		}
	}
	return nil
}

// Exec runs a command and discards its output.
func (g Git) Exec(ctx context.Context, stdin io.Reader, args ...string) error {
	return g.Run(ctx, stdin, nil, args...)
}

// Output runs a command and returns its output without the final newline.
func (g Git) Output(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var out strings.Builder
	err := g.Run(ctx, stdin, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Lookup runs a command that exits with 1 when it finds nothing, such as git config. It returns
// the command's output, or "" and no error in that case.
func (g Git) Lookup(ctx context.Context, args ...string) (string, error) {
	out, err := g.Output(ctx, nil, args...)
	if IsExitCode1(err) {
		return "", nil
	}
	return out, err
}

// OutputRecords runs a command that has the option -z, and returns the NUL-terminated records that it prints.
// It returns the records that were printed even if the command fails.
func (g Git) OutputRecords(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.Output(ctx, nil, args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// ExecWithRecords runs a command that reads NUL-terminated records from its input. It does nothing if there are no records.
func (g Git) ExecWithRecords(ctx context.Context, records []string, args ...string) error {
	if len(records) == 0 {
		return nil
	}
	return g.Exec(ctx, strings.NewReader(strings.Join(records, "\x00")+"\x00"), args...)
}

// Lines returns the input for a command that reads one record from each line.
func Lines(records []string) *bytes.Buffer {
	var b bytes.Buffer
	for _, record := range records {
		b.WriteString(record + "\n")
	}
	return &b
}

// Stream runs a command whose output may be large, and passes that output to read as [Pipe] does.
func (g Git) Stream(ctx context.Context, stdin io.Reader, read func(io.Reader) error, args ...string) error {
	return Pipe(func(w io.Writer) error { return g.Run(ctx, stdin, w, args...) }, read)
}

// Pipe streams the output of write, such as a large diff, into read. It waits for both functions and
// returns read's error. If write fails, read gets that error from its reader.
func Pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	var writer sync.WaitGroup
	writer.Go(func() { _ = w.CloseWithError(write(w)) })
	defer writer.Wait()
	defer r.Close()
	return read(r)
}
