package runcmd

import (
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/server/config"
)

// sandboxFlags are the flags that run and resume share. Review takes only those of addSettingsTo.
type sandboxFlags struct {
	unattended, pull, asJSON bool
	acceptSecrets            bool
	// overrides change the settings that come from the configuration, with one function for each flag that was given.
	overrides []func(*sandbox.Settings)
}

func (f *sandboxFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.unattended, "unattended", false, "run as in CI: use no terminal, ask no question and hold no request")
	cmd.Flags().BoolVar(&f.pull, "pull", false, "pull the services' missing images without asking")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the session as JSON on stderr, instead of describing it")
	f.addSettingsTo(cmd)
}

// addSettingsTo adds --accept-secrets, and a flag for each of the sandbox settings that a single run may override.
func (f *sandboxFlags) addSettingsTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.acceptSecrets, "accept-secrets", false, "let text that looks like a key or a token into the sandbox without asking")
	usages := map[string]string{
		"image":  "run the sandbox from this `image` (default: an image with git and both agents, built on first use)",
		"cpus":   "let the sandbox use this `number` of processors",
		"memory": "limit the sandbox's memory to this `size`, such as 4GiB",
		"pids":   "limit the sandbox to this `number` of processes and threads",
		"disk":   "end the sandbox when it and its services take up this `size` on the disk, such as 50GiB",
		"idle":   "end the sandbox when nothing has happened for this `duration`",
		"turn":   "end the sandbox when the agent has been active for this `duration` without input",
	}
	for _, key := range config.SandboxKeys() {
		usage, hasFlag := usages[key.Name]
		if !hasFlag {
			continue
		}
		cmd.Flags().Func(key.Name, usage, func(text string) error {
			// The value is checked at once, but can be applied only when the server has sent the configured settings.
			if err := key.Set(new(sandbox.Settings), text); err != nil {
				return err
			}
			f.overrides = append(f.overrides, func(settings *sandbox.Settings) { _ = key.Set(settings, text) })
			return nil
		})
		_ = cmd.RegisterFlagCompletionFunc(key.Name, cobra.NoFileCompletions)
	}
}

func addNameFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "name", "", "give the session this `name` (default: the repository's name with a random suffix)")
}

func agentNames() []string { return []string{string(launch.Claude), string(launch.Codex)} }
