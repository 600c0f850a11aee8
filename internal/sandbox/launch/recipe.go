// Package launch is the command's side of `sandstile run`: it makes a sandbox's parts,
// which serve then keeps.
package launch

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/agentargs"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
)

// An Agent is the program of one, and the start of the names of its profiles.
type Agent string

// The agents.
const (
	Claude Agent = "claude"
	Codex  Agent = "codex"
)

// IsKnown reports whether it is one of them.
func (a Agent) IsKnown() bool { return a == Claude || a == Codex }

// A Recipe is what a run was asked for, beyond its plan's own fields.
type Recipe struct {
	Agent Agent              `json:"agent,omitempty"` // empty for any other command
	Args  []string           `json:"args,omitempty"`  // the agent's, or the whole command
	Env   []string           `json:"env,omitempty"`   // each NAME, or NAME=VALUE
	Notes []string           `json:"notes,omitempty"`
	Hold  *duration.Duration `json:"hold,omitempty"`
	// Accepted are the secrets that the user has let in.
	Accepted []secrets.Digest `json:"accepted,omitempty"`
	// KeepsWorktrees is unset where the changes were stored in format 1, which has a worktree as plain files.
	KeepsWorktrees bool `json:"keeps_worktrees,omitempty"`

	Services compose.Model `json:"services"`
	// ServicesFrom is the repository that their files are copied from.
	ServicesFrom string `json:"services_from,omitempty"`
}

// HoldWhen returns the session's hold, or nil for the configuration's.
func (r Recipe) HoldWhen(unattended bool) *duration.Duration {
	if unattended {
		return new(duration.Duration)
	}
	return r.Hold
}

// Command returns what runs in a session's first sandbox.
func (r Recipe) Command(unattended bool) []string {
	command, args := []string{string(r.Agent)}, r.Args
	switch r.Agent {
	case Claude:
		if unattended {
			command = append(command, agentargs.ClaudeUnattended...)
		}
	case Codex:
		saysExec := len(args) > 0 && (args[0] == "exec" || args[0] == "e")
		if saysExec {
			args = args[1:]
		}
		if unattended || saysExec {
			command = append(command, "exec")
		}
	default:
		return r.Args
	}
	return slices.Concat(command, args)
}

// Resume returns what runs in a later sandbox, and makes r the recipe for the one after that.
// It fills in what r knows of how. New arguments take the place of a command that is no agent.
func (r *Recipe) Resume(how agentargs.Resume) (command []string, leftOut []agentargs.Omission) {
	if r.Agent == "" {
		if len(how.New) > 0 {
			r.Args = how.New
		}
		return r.Args, nil
	}
	how.Earlier, how.LostWorktrees = r.Args, !r.KeepsWorktrees
	result := map[Agent]*agentargs.Grammar{Claude: agentargs.Claude, Codex: agentargs.Codex}[r.Agent].Resume(how)
	r.Args, r.KeepsWorktrees = result.Kept, true
	return append([]string{string(r.Agent)}, result.Args...), result.LeftOut
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Variables returns the values of r.Env, and refuses any that looks like an AI or GitHub token. It
// never repeats one.
func (r Recipe) Variables(lookUp func(string) (string, bool)) (map[string]string, error) {
	variables := map[string]string{}
	for _, item := range r.Env {
		name, value, set := strings.Cut(item, "=")
		if secrets.In(name) != secrets.None || !variableName.MatchString(name) {
			return nil, fmt.Errorf("--env takes NAME or NAME=VALUE, and %.4q… is no variable's name", name)
		}
		if !set {
			value, set = lookUp(name)
		}
		switch err := secrets.Refuse("--env "+name, name+"="+value); {
		case !set:
			return nil, fmt.Errorf("--env %s: that is not set here; set it, or write %[1]s=VALUE", name)
		case err != nil:
			return nil, err
		case environment.IsTakenVariable(name):
			return nil, fmt.Errorf("--env %s: the sandbox needs that variable as it is", name)
		}
		variables[name] = value
	}
	return variables, nil
}
