// Package checkcmd implements the check command, which validates the configuration or a project's
// Compose file and starts nothing. Start with [NewCheckCommand].
package checkcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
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
	Backends    []string `json:"backends"`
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
			Backends:    format.Each(cfg.Backends, format.Backend),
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

// A serviceSummary leaves out a service's variables and commands, which may contain passwords.
type serviceSummary struct {
	Name  string         `json:"name"`
	Image string         `json:"image"`
	Ports []compose.Port `json:"ports"`
}

func checkCompose(ctx context.Context, c *console.Console, files, services []string) error {
	model, _, err := LoadCompose(ctx, c, files, services)
	if err != nil {
		return err
	}
	var summaries []serviceSummary
	for _, service := range model.Services {
		summaries = append(summaries, serviceSummary{service.Name, service.Image, append([]compose.Port{}, service.Ports...)})
	}
	return console.Table[serviceSummary]{
		Header: []string{"SERVICE", "IMAGE", "PORTS"},
		Row: func(s serviceSummary) []string {
			ports := format.Each(s.Ports, func(port compose.Port) string { return fmt.Sprintf("%d:%d", port.Published, port.Target) })
			return []string{s.Name, s.Image, strings.Join(ports, ",")}
		},
		Empty: "No service would start. Choose one with --service if it has a profile.",
	}.Print(c, summaries)
}

// LoadCompose loads the named services, or the default ones, from Compose files. It prints each
// problem and each notice on a line of its own. It also returns the repository that the files are in.
func LoadCompose(ctx context.Context, c *console.Console, files, services []string) (model compose.Model, repository string, err error) {
	for _, file := range files {
		if _, err := os.Lstat(file); err != nil {
			return compose.Model{}, "", err
		}
	}
	sources, err := repo.Find(ctx, []string{filepath.Dir(files[0])}, nil)
	if err != nil {
		return compose.Model{}, "", err
	}
	repository = sources[0].Dir
	model, err = compose.Load(ctx, files, repository, services)
	if err != nil {
		problems, isList := errors.AsType[compose.Problems](err)
		if !isList {
			problems = compose.Problems{err}
		}
		for _, problem := range problems {
			c.Messagef("%v", problem)
		}
		return compose.Model{}, "", fmt.Errorf("%s cannot be used for a sandbox", strings.Join(files, " with "))
	}
	for _, notice := range model.Notices {
		c.Messagef("Notice: %s.", notice)
	}
	return model, repository, nil
}
