package launch

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
)

// An Agent is the name of a coding agent's program. The names of its credential profiles begin with it.
type Agent string

// The supported agents.
const (
	Claude Agent = "claude"
	Codex  Agent = "codex"
)

// IsKnown reports whether a is a supported agent.
func (a Agent) IsKnown() bool { return a == Claude || a == Codex }

// A Recipe holds the arguments of `sandstile run` that a resume needs again but serve does not.
// It is stored as JSON in the Recipe field of the sandbox's plan.
type Recipe struct {
	// Agent is empty if the sandbox runs some other command.
	Agent Agent `json:"agent,omitempty"`
	// Args are the agent's arguments, or the whole command if there is no agent.
	Args []string `json:"args,omitempty"`
	// Env has the values of --env, each NAME or NAME=VALUE.
	Env []string `json:"env,omitempty"`
	// Notes has the values of --note.
	Notes []string `json:"notes,omitempty"`
	// Hold is the value of --hold, or nil for the configured hold.
	Hold *duration.Duration `json:"hold,omitempty"`
	// Accepted are the secrets that the user has let into the sandbox.
	Accepted []secrets.Digest `json:"accepted,omitempty"`
	// KeepsWorktrees is false if the changes were stored in format 1, which turns a git worktree
	// into plain files.
	KeepsWorktrees bool `json:"keeps_worktrees,omitempty"`

	// Services are the checked services of --compose.
	Services compose.Model `json:"services"`
	// ServicesFrom is the repository that the services' files are copied from.
	ServicesFrom string `json:"services_from,omitempty"`
}

// SessionHold returns the hold for the session, or nil for the configured one. An unattended run
// has a hold of zero, because nobody is there to decide.
func (r Recipe) SessionHold(unattended bool) *duration.Duration {
	if unattended {
		return new(duration.Duration)
	}
	return r.Hold
}

// Command returns the command for a session's first sandbox.
func (r Recipe) Command(unattended bool) []string {
	command, args := []string{string(r.Agent)}, r.Args
	switch r.Agent {
	case Claude:
		if unattended {
			command = append(command, cmdline.ClaudeUnattended...)
		}
	case Codex:
		hasExec := len(args) > 0 && (args[0] == "exec" || args[0] == "e")
		if hasExec {
			args = args[1:]
		}
		if unattended || hasExec {
			command = append(command, "exec")
		}
	default:
		return r.Args
	}
	return slices.Concat(command, args)
}

// Resume returns the command for a resumed sandbox, with the earlier arguments that it had to
// leave out, and updates r for the next resume. It sets the fields Earlier and LostWorktrees of
// options itself. If the recipe has no agent, new arguments replace the whole command.
func (r *Recipe) Resume(options cmdline.ResumeOptions) (command []string, leftOut []cmdline.Omission) {
	if r.Agent == "" {
		if len(options.NewArgs) > 0 {
			r.Args = options.NewArgs
		}
		return r.Args, nil
	}
	grammar := cmdline.Claude
	if r.Agent == Codex {
		grammar = cmdline.Codex
	}
	options.PreviousArgs = r.Args
	options.LostWorktrees = !r.KeepsWorktrees
	result := grammar.Resume(options)
	r.Args = result.SavedArgs
	r.KeepsWorktrees = true
	return append([]string{string(r.Agent)}, result.Args...), result.Omitted
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Variables returns the values of r.Env, using lookupEnv for a NAME that has none. It refuses
// anything that looks like an AI or GitHub token, and its errors never contain the token.
func (r Recipe) Variables(lookupEnv func(string) (string, bool)) (map[string]string, error) {
	variables := map[string]string{}
	for _, item := range r.Env {
		name, value, isSet := strings.Cut(item, "=")
		if secrets.FindToken(name) != secrets.NoToken || !variableName.MatchString(name) {
			return nil, fmt.Errorf("--env takes NAME or NAME=VALUE, and %.4q… is no variable's name", name)
		}
		if !isSet {
			value, isSet = lookupEnv(name)
		}
		if !isSet {
			return nil, fmt.Errorf("--env %s: that is not set here; set it, or write %[1]s=VALUE", name)
		}
		if err := secrets.RejectToken("--env "+name, name+"="+value); err != nil {
			return nil, err
		}
		if environment.IsReservedVariable(name) {
			return nil, fmt.Errorf("--env %s: the sandbox needs that variable as it is", name)
		}
		variables[name] = value
	}
	return variables, nil
}
