package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
)

// checked is a configuration as it was understood, with nothing secret in it.
type checked struct {
	File        string   `json:"file"`
	Allow       []string `json:"allow"`
	Deny        []string `json:"deny"`
	Credentials []string `json:"credentials"`
	Warnings    []string `json:"warnings"`
}

func newCheckCommand() *cobra.Command {
	var (
		path         pathFlag
		composeFiles pathsFlag
		services     []string
		asJSON       bool
	)
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration without starting",
		Long: `Check the configuration and the files that it names. It opens no port, runs no
credential's command, and leaves the state folder alone.

With --compose, check a project's Compose file instead, and list the services that
a sandbox would get. It needs no container runtime.`,
		Args: cobra.MatchAll(cobra.NoArgs, notBoth("config", "compose"), func(*cobra.Command, []string) error {
			if len(services) > 0 && len(composeFiles) == 0 {
				return errors.New("--service needs --compose")
			}
			return nil
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			if len(composeFiles) > 0 {
				return checkCompose(cmd.Context(), composeFiles, services, asJSON)
			}
			c, err := config.Load(string(path))
			if err != nil {
				return err
			}
			warnings, err := server.Check(cmd.Context(), c)
			if err != nil {
				return err
			}
			result := checked{c.File, ruleTexts(c.Allow), ruleTexts(c.Deny), []string{}, append([]string{}, warnings...)}
			for _, credential := range c.Credentials {
				result.Credentials = append(result.Credentials, credential.Name)
			}
			if asJSON {
				return printJSON(result)
			}
			return result.print()
		}),
	}
	addConfigFlag(cmd, &path)
	cmd.Flags().Var(&composeFiles, "compose", "check this Compose `file` instead (repeatable: they are merged)")
	cmd.Flags().StringArrayVar(&services, "service", nil, "check only the service with this `name`, and those it depends on (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("service", cobra.NoFileCompletions)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func ruleTexts(rules []allowlist.Rule) []string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = rule.String()
	}
	return texts
}

func (c checked) print() error {
	warn(c.Warnings)
	verdict := printable(c.File) + " is valid."
	if c.File == "" {
		verdict = "There is no configuration file, so the defaults apply."
	}
	_, err := fmt.Printf("%s Allow rules: %d. Deny rules: %d. Credentials: %d.\n", verdict, len(c.Allow), len(c.Deny), len(c.Credentials))
	return err
}

// checkedService leaves out a service's variables and commands, which may hold passwords.
type checkedService struct {
	Name  string         `json:"name"`
	Image string         `json:"image"`
	Ports []compose.Port `json:"ports"`
}

var serviceListing = listing[checkedService]{
	header: []string{"SERVICE", "IMAGE", "PORTS"},
	row: func(s checkedService) []string {
		var ports []string
		for _, port := range s.Ports {
			ports = append(ports, fmt.Sprintf("%d:%d", port.Published, port.Target))
		}
		return []string{s.Name, s.Image, strings.Join(ports, ",")}
	},
	empty: "No service would start. Choose one with --service if it has a profile.",
}

func checkCompose(ctx context.Context, files, chosen []string, asJSON bool) error {
	model, _, err := loadCompose(ctx, files, chosen)
	if err != nil {
		return err
	}
	var services []checkedService
	for _, s := range model.Services {
		services = append(services, checkedService{s.Name, s.Image, append([]compose.Port{}, s.Ports...)})
	}
	return serviceListing.print(services, asJSON)
}

// loadCompose says each refusal and notice, and also returns the repository that the files are in.
func loadCompose(ctx context.Context, files, chosen []string) (_ compose.Model, repository string, _ error) {
	for _, file := range files {
		if _, err := os.Lstat(file); err != nil {
			return compose.Model{}, "", err
		}
	}
	around, err := repo.Find(ctx, []string{filepath.Dir(files[0])}, nil)
	if err != nil {
		return compose.Model{}, "", err
	}
	model, err := compose.Load(ctx, files, around[0].Dir, chosen)
	if err != nil {
		for refusal := range strings.SplitSeq(err.Error(), "\n") {
			say("%s", refusal)
		}
		return compose.Model{}, "", fmt.Errorf("%s cannot be used for a sandbox", strings.Join(files, " with "))
	}
	for _, notice := range model.Notices {
		say("Notice: %s.", notice)
	}
	return model, around[0].Dir, nil
}
