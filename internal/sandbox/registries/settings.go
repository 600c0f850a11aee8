package registries

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const commandTimeout = 20 * time.Second

// A setting is a place where the user configures the registries of a package manager. Exactly one
// of command, homeFile and variable is set.
type setting struct {
	command  []string
	env      []string // extra variables for the command
	homeFile string   // a slash path under the user's home
	variable string
	urls     *regexp.Regexp // finds the registries in the setting's text
}

// source returns the setting's name, as it is shown to the user.
func (s setting) source() string {
	switch {
	case s.command != nil:
		return s.command[0] + "'s settings"
	case s.homeFile != "":
		return "~/" + s.homeFile
	}
	return s.variable
}

// read returns the setting's text, or nothing if that cannot be read. The text may hold secrets.
func (s setting) read(ctx context.Context) []byte {
	switch {
	case s.command != nil:
		return s.runCommand(ctx)
	case s.homeFile != "":
		home, err := os.UserHomeDir()
		if err != nil {
			return nil
		}
		content, _ := os.ReadFile(filepath.Join(home, s.homeFile))
		return content
	}
	return []byte(os.Getenv(s.variable))
}

// runCommand returns the command's output. It runs the command in the root folder. Inside a
// repository, that repository's files would pass for the user's settings, and could even choose
// the program that a version manager fetches and runs.
func (s setting) runCommand(ctx context.Context) []byte {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	cmd.Dir = string(os.PathSeparator)
	cmd.WaitDelay = time.Second
	cmd.Env = slices.Concat(cmd.Environ(), []string{"GOTOOLCHAIN=local", "GOWORK=off"}, s.env)
	out, _ := cmd.Output()
	return out
}
