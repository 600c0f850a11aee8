package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// expandHome is for the ~ that a shell leaves alone, as in --home=~/x.
func expandHome(path string) (string, error) {
	rest, ok := strings.CutPrefix(filepath.ToSlash(path)+"/", "~/")
	if !ok {
		return path, nil
	}
	own, err := os.UserHomeDir()
	return filepath.Join(own, rest), err
}

// A pathFlag is an absolute path, or empty if it was not given.
type pathFlag string

func (f *pathFlag) String() string { return string(*f) }
func (f *pathFlag) Type() string   { return "path" }

func (f *pathFlag) Set(path string) error {
	path, err := readPath(path)
	if err == nil {
		path, err = filepath.Abs(path)
		*f = pathFlag(path)
	}
	return err
}

// A pathsFlag is a pathFlag that may be repeated.
type pathsFlag []string

func (f *pathsFlag) String() string { return strings.Join(*f, ", ") }
func (f *pathsFlag) Type() string   { return "pathArray" } // by which cobra knows to complete it again

func (f *pathsFlag) Set(text string) error {
	var path pathFlag
	err := path.Set(text)
	*f = append(*f, string(path))
	return err
}

// readPath leaves a relative one as it is.
func readPath(path string) (string, error) {
	path, err := expandHome(path)
	switch {
	case err != nil:
		return "", err
	case path == "":
		return "", errors.New("the path is empty")
	case path[0] == '-' || path[0] == '~':
		return "", errors.New("if that is really its name, put ./ before it")
	}
	return path, nil
}

// addRepoFlag is for a command that works on one. Package repo makes its path absolute.
func addRepoFlag(cmd *cobra.Command, dir *string) {
	*dir = "."
	cmd.Flags().Func("repo", "the repository's `folder` (default: this one)", func(text string) (err error) {
		*dir, err = readPath(text)
		return err
	})
	_ = cmd.MarkFlagDirname("repo")
}

func addConfigFlag(cmd *cobra.Command, path *pathFlag) {
	cmd.Flags().Var(path, "config", "the configuration `file` (default: sandstile/config.yaml in the platform's folder)")
}
