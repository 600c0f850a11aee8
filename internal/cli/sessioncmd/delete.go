package sessioncmd

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
)

func newDeleteCommand(env *command.Env) *cobra.Command {
	var before time.Time
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an ended session's Network list to free disk space",
		Long: `Delete the records of a session that has ended. The session's token usage and its
sandbox's changes are not deleted.

With --older-than, the session may still be open. It can then use the freed space
for new records.`,
		Example: `  sandstile session delete build
  sandstile session delete default --older-than 7d`,
		Args:              command.OneArg("NAME"),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateEnded)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			deleted, err := admin.DeleteRecords(ctx, args[0], before)
			if err != nil {
				return err
			}
			if env.JSON {
				return env.PrintJSON(deleted)
			}
			records := humanize.Comma(int64(deleted.Records)) + " " + english.PluralWord(deleted.Records, "record", "")
			return env.Resultf("Deleted %s of session %s, which frees %s.", records, args[0], format.DiskSize(deleted.Bytes))
		}),
	}
	cmd.Flags().Func("older-than", "delete only the records that are older than this `duration`, such as 7d", func(text string) error {
		age, err := duration.ParseAge(text)
		before = time.Now().Add(-time.Duration(age))
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc("older-than", cobra.NoFileCompletions)
	return env.WithJSONFlag(cmd)
}
