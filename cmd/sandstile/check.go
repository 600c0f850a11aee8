package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/config"
	"github.com/sandstile/sandstile/internal/daemon"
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
		path   pathFlag
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration without starting",
		Long: `Check the configuration and the files that it names. It opens no port, runs no
credential's command, and leaves the state folder alone.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load(string(path))
			if err != nil {
				return err
			}
			warnings, err := daemon.Check(cmd.Context(), c)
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
