package servecmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

const healthTimeout = 3 * time.Second

// NewHealthCommand returns the health command.
func NewHealthCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:               "health",
		Short:             "Exit with 0 if the server is ready for requests",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			ctx, cancel := context.WithTimeout(ctx, healthTimeout)
			defer cancel()
			if err := admin.Ready(ctx); err != nil {
				return err
			}
			return env.Resultf("ready")
		}),
	}
}

// NewReloadCommand returns the reload command.
func NewReloadCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the running server read its configuration again",
		Long: `Make the running server read its configuration again, as SIGHUP does. Connections
that are still allowed stay open. If the new configuration has a mistake, the
server keeps the old one.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			reloaded, err := admin.Reload(ctx)
			if err != nil {
				return err
			}
			env.Warn(reloaded.Warnings...)
			return env.Resultf("Reloaded %s.", cmp.Or(reloaded.File, "the defaults, since there is no configuration file"))
		}),
	}
}

// NewCredentialsCommand returns the credentials command.
func NewCredentialsCommand(env *command.Env) *cobra.Command {
	return env.WithJSONFlag(&cobra.Command{
		Use:   "credentials",
		Short: "List the server's credentials and their health",
		Long: `List the server's credentials and their health. Their values are never shown.
The command contacts no provider, so "ok" only means that no problem is known.

  ok         The credential is in use.
  stale      Its file is incomplete, so the last good value is used.
  rejected   The provider answered its latest request with a 401.
  expired    Requests fail until you sign in again.
  failed     Requests fail until its source gives a token.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			credentials, err := admin.Credentials(ctx)
			if err != nil {
				return err
			}
			return printCredentials(env.Console, credentials)
		}),
	})
}

func printCredentials(c *console.Console, credentials []api.Credential) error {
	table := console.Table[api.Credential]{
		Header: []string{"NAME", "PROFILE", "HOSTS", "HEALTH", "EXPIRES", "SOURCE"},
		Row: func(credential api.Credential) []string {
			var expires string
			if !credential.Expires.IsZero() {
				expires = format.Time(credential.Expires)
			}
			return []string{credential.Name, credential.Profile, summarizeHosts(credential.Hosts), string(credential.Health), expires, credential.Source}
		},
		Empty: "There are no credentials. Name some in the configuration, or start serve with " + credentialVariables() + ".",
	}
	if err := table.Print(c, credentials); err != nil || c.JSON {
		return err
	}
	for _, credential := range credentials {
		if credential.Detail != "" {
			c.Messagef("%s: %s.", credential.Name, credential.Detail)
		}
	}
	return nil
}

// summarizeHosts keeps a table narrow although a provider has many hosts. The JSON has them all.
func summarizeHosts(hosts []string) string {
	const maxShown = 2
	if len(hosts) <= maxShown {
		return strings.Join(hosts, ",")
	}
	return fmt.Sprintf("%s,+%d", hosts[0], len(hosts)-1)
}
