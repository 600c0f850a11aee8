package changescmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// NewApplyCommand returns the apply command.
func NewApplyCommand(env *command.Env) *cobra.Command {
	request := patch.Request{Action: patch.Apply}
	var consent patch.Consent
	cmd := &cobra.Command{
		Use:   "apply SESSION",
		Short: "Check a sandbox's changes, and apply them to your work tree",
		Long: `Check a sandbox's changes, and merge them into your work tree as it is now. Nothing
is staged or committed. If the check refuses a file, or a file conflicts, your work
tree is not changed at all.`,
		Args:              command.OneArg("SESSION"),
		ValidArgsFunction: env.CompleteArg(command.SessionsWithChanges()),
		RunE:              withProposal(env, &request, func(ctx context.Context, p *proposal) error { return p.showAndPublish(ctx, consent) }),
	}
	addSelectionFlags(cmd, &request)
	addConsentFlags(cmd, &consent)
	cmd.Flags().BoolVar(&consent.Undone, "accept-undone", false, "accept changes that delete work which you had not committed")
	return cmd
}
