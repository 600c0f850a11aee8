package launch

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
)

// A Recipe holds the arguments of `sandstile run` that a resume needs again but serve does not.
// It is stored as JSON in the Recipe field of the sandbox's plan.
type Recipe struct {
	// Agent is the agent's name, or empty if the sandbox runs some other command.
	Agent string `json:"agent,omitempty"`
	// Entry is the agent's entry. A resume replaces it with the current one, unless that has left the configuration.
	Entry *agent.Definition `json:"entry,omitempty"`
	// Conversation has the paths that any of the session's sandboxes has stored.
	Conversation conversation.Paths `json:"conversation,omitzero"`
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

// UseAgents updates Entry and Conversation from all the agents that there are now, and returns those that
// the sandbox is set up for.
func (r *Recipe) UseAgents(all agent.Set) (agent.Set, error) {
	if r.Agent != "" {
		switch current, err := all.Find(r.Agent); {
		case err == nil:
			r.Entry = &current
		case r.Entry == nil:
			return nil, err
		default:
			all = all.With(*r.Entry)
		}
	}
	agents := all.InSandboxOf(r.Agent)
	r.Conversation = agents.Conversation().Keeping(r.Conversation)
	return agents, nil
}

// Command returns the command for a session's first sandbox.
func (r Recipe) Command(mode cmdline.Mode) []string {
	if r.Entry == nil {
		return r.Args
	}
	return r.Entry.FirstCommand(r.Args, mode)
}

// Resume returns the command for a resumed sandbox, with the earlier arguments that it had to
// leave out, and updates r for the next resume. It sets the fields PreviousArgs and LostWorktrees of
// options itself. If the recipe has no agent, new arguments replace the whole command.
func (r *Recipe) Resume(options cmdline.ResumeOptions) (command []string, leftOut []cmdline.Omission) {
	if r.Entry == nil {
		if len(options.NewArgs) > 0 {
			r.Args = options.NewArgs
		}
		return r.Args, nil
	}
	options.PreviousArgs = r.Args
	options.LostWorktrees = !r.KeepsWorktrees
	result := r.Entry.ResumeCommand(options)
	r.Args = result.SavedArgs
	r.KeepsWorktrees = true
	return result.Args, result.Omitted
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
