// Package checkcmd implements the check command, which validates the configuration or a project's
// Compose file and starts nothing. Start with [NewCheckCommand].
package checkcmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
)

// NewCheckCommand returns the check command.
func NewCheckCommand(env *command.Env) *cobra.Command {
	var (
		configFile             string
		composeFiles, services []string
	)
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration without starting the server",
		Long: `Check the configuration and the files that it names. The check opens no port, runs
no credential's command, and does not touch the state folder.

With --compose, check a project's Compose file instead, and list the services that
a sandbox would get. That needs no container engine.`,
		Args: cobra.MatchAll(cobra.NoArgs, command.NotBoth("config", "compose"), func(*cobra.Command, []string) error {
			if len(services) > 0 && len(composeFiles) == 0 {
				return errors.New("--service needs --compose")
			}
			return nil
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			if len(composeFiles) > 0 {
				return checkCompose(ctx, env.Console, composeFiles, services)
			}
			return checkConfig(ctx, env.Console, configFile)
		}),
	}
	env.AddConfigFlag(cmd, &configFile)
	cmd.Flags().Var(env.PathListValue(&composeFiles), "compose", "check this Compose `file` instead (repeatable; the files are merged)")
	cmd.Flags().StringArrayVar(&services, "service", nil, "check only the service with this `name` and its dependencies (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("service", cobra.NoFileCompletions)
	return env.WithJSONFlag(cmd)
}

// A configSummary shows how a configuration was understood. It contains nothing secret, and its lists are never null.
type configSummary struct {
	File        string   `json:"file"`
	Allow       []string `json:"allow"`
	Deny        []string `json:"deny"`
	Credentials []string `json:"credentials"`
	Warnings    []string `json:"warnings"`
}

func checkConfig(ctx context.Context, c *console.Console, file string) error {
	cfg, err := config.Load(file)
	if err != nil {
		return err
	}
	warnings, err := server.CheckConfig(ctx, cfg)
	if err != nil {
		return err
	}
	if c.JSON {
		return c.PrintJSON(configSummary{
			File:        cfg.File,
			Allow:       format.Each(cfg.Allow, allowlist.Rule.String),
			Deny:        format.Each(cfg.Deny, allowlist.Rule.String),
			Credentials: format.Each(cfg.Credentials, func(d inject.Definition) string { return d.Name }),
			Warnings:    append([]string{}, warnings...),
		})
	}

	c.Warn(warnings...)
	verdict := cfg.File + " is valid."
	if cfg.File == "" {
		verdict = "There is no configuration file, so the defaults apply."
	}
	return c.Resultf("%s Allow rules: %d. Deny rules: %d. Credentials: %d.", verdict, len(cfg.Allow), len(cfg.Deny), len(cfg.Credentials))
}
