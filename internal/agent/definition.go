// Package agent describes coding agents as data. The built-in ones are in the folder builtin, with one
// file for each. Such a file has exactly what a user writes under "agents" in the configuration.
//
// Start reading at [Definition], whose tags are the keys. The packages below this one prepare the other
// things that an agent needs in a sandbox.
package agent

import (
	"cmp"
	"slices"

	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/agent/conversation"
)

// A Definition is an agent's entry. Only Profiles is required, together with Package and Version unless
// the user brings an image that has the agent.
type Definition struct {
	// Name is the entry's key, and the argument of `sandstile run`.
	Name string `yaml:"-" json:"name"`
	// Title is the name that people know the agent by. See [Definition.DisplayName].
	Title string `yaml:"title" json:"title,omitempty"`

	// Package and Version are what npm installs in the default image.
	Package string `yaml:"package" json:"package,omitempty"`
	Version string `yaml:"version" json:"version,omitempty"`
	// DebianPackages are installed there too.
	DebianPackages []string `yaml:"debian_packages" json:"debian_packages,omitempty"`
	// SharedImage puts the agent into the image that `run -- COMMAND` uses. See [Set.InSandboxOf].
	SharedImage bool `yaml:"shared_image" json:"shared_image,omitempty"`

	// Command is the program, with any arguments that always come first. The default is Name.
	Command []string `yaml:"command" json:"command,omitempty"`
	// Unattended comes before the user's arguments with --unattended. It makes the agent answer one prompt
	// and exit, with every tool allowed. It may start with a subcommand.
	Unattended []string `yaml:"unattended" json:"unattended,omitempty"`
	// Resume makes the agent continue its latest conversation. It may have ${conversation_id}.
	Resume []string `yaml:"resume" json:"resume,omitempty"`
	// Grammar lets a resume repeat the user's flags, and can move a prompt into a flag. Without one, the
	// user's arguments are passed as they are, and a resume repeats none of them.
	Grammar *cmdline.Grammar `yaml:"grammar" json:"grammar,omitempty"`

	// Conversation has the files and folders under the home that are stored for a resume, except for those
	// in NotStored. Each part of a path may have a *.
	Conversation []string `yaml:"conversation" json:"conversation,omitempty"`
	NotStored    []string `yaml:"not_stored" json:"not_stored,omitempty"`
	// Databases are the SQLite files that are stored too.
	Databases []conversation.Database `yaml:"databases" json:"databases,omitempty"`
	// ConversationID finds the value of ${conversation_id}.
	ConversationID *conversation.IDPattern `yaml:"conversation_id" json:"conversation_id,omitempty"`

	// Profiles are the credential profiles that the agent can use, in the order in which they are offered.
	Profiles Profiles `yaml:"profiles" json:"profiles" nullable:"false"`

	// Setup is added to what the credential's profile gives every sandbox. After it come the setup of
	// that profile in Profiles, then EachRepository once for each repository that `run` has copied, and
	// then WithTask if there is a pull request or an issue to work on.
	Setup          `yaml:",inline"`
	EachRepository Setup `yaml:"each_repository" json:"each_repository,omitzero" required:"false"`
	WithTask       Setup `yaml:"with_task" json:"with_task,omitzero" required:"false"`

	// SideHosts are contacted by the agent in the background, and it works without them. A request to one is
	// refused at once unless a rule allows it. That holds in every session with a credential that the
	// agent can use, so list only hosts that no other program uses, and prefer a setting that stops the request.
	SideHosts []string `yaml:"side_hosts" json:"side_hosts,omitempty"`
	// HomeVariables are the agent's own variables that move its files out of the home. No sandbox with a
	// home of its own inherits them.
	HomeVariables []string `yaml:"home_variables" json:"home_variables,omitempty"`
	// SecretFiles are the files under a home in which the agent may keep a real credential. `sandstile
	// verify` searches those of the built-in agents. A file's name may have a *.
	SecretFiles []string `yaml:"secret_files" json:"secret_files,omitempty"`
}

// DisplayName returns the agent's name for a sentence, such as "Claude Code".
func (d Definition) DisplayName() string { return cmp.Or(d.Title, d.Name) }

// ProfileNames returns the names of the profiles that the agent can use.
func (d Definition) ProfileNames() (names []string) {
	for _, profile := range d.Profiles {
		names = append(names, profile.Name)
	}
	return names
}

// CanUse reports whether a credential with this profile serves the agent.
func (d Definition) CanUse(profile string) bool { return slices.Contains(d.ProfileNames(), profile) }

// FirstCommand returns the command for a session's first run, given the user's arguments.
func (d Definition) FirstCommand(args []string, mode cmdline.Mode) []string {
	return d.withProgram(d.syntax().First(args, mode))
}

// ResumeCommand is like [cmdline.Syntax.Resumed], but the result's Args are the whole command.
func (d Definition) ResumeCommand(options cmdline.ResumeOptions) cmdline.Result {
	result := d.syntax().Resumed(options)
	result.Args = d.withProgram(result.Args)
	return result
}

func (d Definition) syntax() cmdline.Syntax {
	return cmdline.Syntax{Unattended: d.Unattended, Resume: d.Resume, Grammar: d.Grammar}
}

func (d Definition) withProgram(args []string) []string {
	if len(d.Command) == 0 {
		return append([]string{d.Name}, args...)
	}
	return slices.Concat(d.Command, args)
}
