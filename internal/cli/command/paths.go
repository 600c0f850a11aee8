package command

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/server/state"
)

// StateVariable is the environment variable that names the state folder.
const StateVariable = "SANDSTILE_STATE"

// AddStateFlag adds --state to the root command and all its subcommands.
func (e *Env) AddStateFlag(root *cobra.Command) {
	usage := "use this state `folder` (default: $" + StateVariable + ", or the platform's state folder)"
	root.PersistentFlags().Func("state", usage, func(path string) error {
		e.stateFlag = &path
		return nil
	})
	_ = root.MarkPersistentFlagDirname("state")
}

// StateFolder returns the folder that --state names, or else the variable, or else the platform's default.
func (e *Env) StateFolder() (state.Folder, error) {
	path := e.Getenv(StateVariable)
	if e.stateFlag != nil && *e.stateFlag != "" {
		path = *e.stateFlag
	}
	path, err := e.ExpandHome(path)
	if err != nil {
		return "", err
	}
	return state.Locate(path)
}

// HomeDir is like [os.UserHomeDir], for the command's variables.
func (e *Env) HomeDir() (string, error) {
	variable, display := "HOME", "$HOME"
	if runtime.GOOS == "windows" {
		variable, display = "USERPROFILE", "%userprofile%"
	}
	home := e.Getenv(variable)
	if home == "" {
		return "", fmt.Errorf("%s is not defined", display)
	}
	return home, nil
}

// ExpandHome replaces a leading ~ that the shell has left alone, as it does in --home=~/x.
func (e *Env) ExpandHome(path string) (string, error) {
	rest, ok := strings.CutPrefix(filepath.ToSlash(path)+"/", "~/")
	if !ok {
		return path, nil
	}
	home, err := e.HomeDir()
	return filepath.Join(home, rest), err
}

// ParsePath expands a path from the command line, and refuses one that is probably a mistake,
// such as the next flag. A relative path stays relative.
func (e *Env) ParsePath(text string) (string, error) {
	path, err := e.ExpandHome(text)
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

// SameFile reports whether two paths lead to the same existing file or folder.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
