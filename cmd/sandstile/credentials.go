package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

var credentialListing = listing[api.Credential]{
	header: []string{"NAME", "PROFILE", "HOSTS", "HEALTH", "EXPIRES", "SOURCE"},
	row: func(c api.Credential) []string {
		var expires string
		if !c.Expires.IsZero() {
			expires = localTime(c.Expires)
		}
		return []string{c.Name, c.Profile, strings.Join(c.Hosts, ","), string(c.Health), expires, c.Source}
	},
	empty: "There are no credentials. Name some in the configuration, or start serve with " + detectableVariables() + ".",
}

func newCredentialsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "credentials",
		Short: "List the credentials and their health, never their values",
		Long: `List the credentials that serve has. It asks no provider, so "ok" means that
nothing is known to be wrong.

  ok         it is in use
  stale      its file is not complete, so the last good value is used
  rejected   the provider's latest answer to it was a 401
  expired    requests fail until you sign in again
  failed     requests fail until its source gives a token`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
			credentials, err := serve.Credentials(ctx)
			if err != nil {
				return err
			}
			if err := credentialListing.print(credentials, asJSON); err != nil {
				return err
			}
			for _, c := range credentials {
				if c.Detail != "" && !asJSON {
					say("%s: %s.", c.Name, c.Detail)
				}
			}
			return nil
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}
