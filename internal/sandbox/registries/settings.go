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

// A setting is a place where the user's own tool is told which registries to use. It has
// a command, a file or a variable.
type setting struct {
	command  []string
	env      []string // more variables for the command
	homeFile string   // a slash path under the user's home
	variable string
	urls     *regexp.Regexp
}

// source names s for the user.
func (s setting) source() string {
	switch {
	case s.command != nil:
		return s.command[0] + "'s settings"
	case s.homeFile != "":
		return "~/" + s.homeFile
	}
	return s.variable
}

// read returns the text of s, which may hold secrets, or nothing if it cannot be had.
func (s setting) read(ctx context.Context) []byte {
	switch home, err := os.UserHomeDir(); {
	case s.command != nil:
		return s.run(ctx)
	case s.homeFile != "" && err == nil:
		content, _ := os.ReadFile(filepath.Join(home, s.homeFile))
		return content
	}
	return []byte(os.Getenv(s.variable))
}

// run starts the command in the root folder. In a repository, that one's files would count as
// the user's settings, and could choose the program that a version manager fetches and runs.
func (s setting) run(ctx context.Context) []byte {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	cmd.Dir, cmd.WaitDelay = string(os.PathSeparator), time.Second
	cmd.Env = slices.Concat(cmd.Environ(), []string{"GOTOOLCHAIN=local", "GOWORK=off"}, s.env)
	out, _ := cmd.Output()
	return out
}
