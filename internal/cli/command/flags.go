package command

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// AddJSONFlag adds --json to a command.
func AddJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON, with one object per line")
}

// AddBaseFlag adds --base to a command that looks at a repository's changes.
func AddBaseFlag(cmd *cobra.Command, ref *string) {
	cmd.Flags().StringVar(ref, "base", "", "take the changes since the merge base with this `ref` (default: the default branch)")
}

// AddConfigFlag adds --config to a command.
func (e *Env) AddConfigFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().Var(e.PathValue(path), "config", "read this configuration `file` (default: sandstile/config.yaml in the platform's configuration folder)")
}

// AddRepoFlag adds --repo to a command that works on one repository. The path may stay relative,
// since package repo makes it absolute.
func (e *Env) AddRepoFlag(cmd *cobra.Command, dir *string) {
	*dir = "."
	cmd.Flags().Func("repo", "use the repository in this `folder` (default: the current folder)", func(text string) (err error) {
		*dir, err = e.ParsePath(text)
		return err
	})
	_ = cmd.MarkFlagDirname("repo")
}

// PathValue returns a flag value that stores an absolute path.
func (e *Env) PathValue(path *string) pflag.Value { return pathValue{e, path} }

type pathValue struct {
	env  *Env
	path *string
}

func (v pathValue) String() string { return *v.path }
func (v pathValue) Type() string   { return "path" }

func (v pathValue) Set(text string) error {
	path, err := v.env.ParsePath(text)
	if err != nil {
		return err
	}
	*v.path, err = filepath.Abs(path)
	return err
}

// PathListValue is like [Env.PathValue], for a flag that may be repeated.
func (e *Env) PathListValue(paths *[]string) pflag.Value { return pathListValue{e, paths} }

type pathListValue struct {
	env   *Env
	paths *[]string
}

func (v pathListValue) String() string { return strings.Join(*v.paths, ", ") }

// Type ends in "Array", which tells cobra's completion that the flag may be repeated.
func (v pathListValue) Type() string { return "pathArray" }

func (v pathListValue) Set(text string) error {
	var path string
	if err := v.env.PathValue(&path).Set(text); err != nil {
		return err
	}
	*v.paths = append(*v.paths, path)
	return nil
}
