package changescmd

import (
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// addSelectionFlags adds the flags that choose which changes diff, apply and push work on. The
// command's Args must be set already.
func addSelectionFlags(cmd *cobra.Command, request *patch.Request) {
	set := cmd.Flags()
	set.StringVar(&request.Repository, "only", "", "take only the changes of the repository with this `name` under /repos")
	set.StringVar(&request.From, "from", "", "take the changes from this `branch` or stash entry, such as stash@{0}, instead of the work tree")
	set.StringArrayVar(&request.Exclude, "exclude", nil, "leave out the file or folder at this `path` in the repository (repeatable)")
	cmd.Args = cobra.MatchAll(cmd.Args, command.NotBlank("from"))
}

// addConsentFlags adds the flags with which the user accepts findings in both apply and push.
func addConsentFlags(cmd *cobra.Command, consent *patch.Consent) {
	set := cmd.Flags()
	set.BoolVar(&consent.Sensitive, "accept-sensitive", false,
		"accept changes to files that run by themselves, such as CI workflows, hooks, install scripts, editor tasks and agent settings")
	set.BoolVar(&consent.Secrets, "accept-secrets", false, "accept new text that looks like a key, a token or a password")
}
