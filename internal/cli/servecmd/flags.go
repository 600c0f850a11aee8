package servecmd

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server/config"
)

type serveFlags struct {
	config, export, relay  string
	listen, admin, metrics string
	sidecar                bool
	sandboxNetwork         sidecar.Network
}

func (f *serveFlags) addTo(cmd *cobra.Command, env *command.Env) {
	env.AddConfigFlag(cmd, &f.config)
	set := cmd.Flags()
	set.Var(addressValue(&f.listen), "listen", "serve the proxy at this address (default 127.0.0.1:3128)")
	set.Var(addressValue(&f.admin), "admin", "serve the admin API at this address (default 127.0.0.1:3129)")
	set.Var(addressValue(&f.metrics), "metrics", "serve /metrics at this address, without a token (default: no such address)")
	set.BoolVar(&f.sidecar, "sidecar", false, `serve only the session "default", and ask for no proxy password`)
	set.Var(command.FuncValue("cidr", f.addSandboxRanges), "sandbox-network", "let only this address range use the proxy, and keep it from the admin API (repeatable)")
	set.Var(env.PathValue(&f.export), "export", "with --sidecar, write the files that the sandbox needs into this `folder`")
	set.Var(env.PathValue(&f.relay), "relay", "with --sidecar, accept connections only from the relay that shares this `folder`")
	_ = cmd.MarkFlagDirname("export")
	_ = cmd.MarkFlagDirname("relay")
}

func (f *serveFlags) validate(*cobra.Command, []string) error {
	if f.export != "" && !f.sidecar {
		return errors.New("--export needs --sidecar, or it would hold the session's password")
	}
	if f.relay != "" && !f.sidecar {
		return errors.New("--relay needs --sidecar, since a relay's connections name no session")
	}
	return nil
}

// override applies the flags to a configuration that has just been read, and checks the result.
func (f *serveFlags) override(cfg config.Config) (config.Config, error) {
	cfg.Listen = cmp.Or(f.listen, cfg.Listen)
	cfg.Admin = cmp.Or(f.admin, cfg.Admin)
	cfg.Metrics = cmp.Or(f.metrics, cfg.Metrics)
	cfg.Sidecar = f.sidecar
	cfg.Relay = loopback.HandoverFolder(f.relay)
	if len(f.sandboxNetwork) > 0 {
		cfg.SandboxNetwork = f.sandboxNetwork
	}
	err := cfg.Finalize()
	return cfg, err
}

// reread reads the configuration again for a reload, in which the flags still take precedence.
func (f *serveFlags) reread(current config.Config) (config.Config, error) {
	cfg, err := current.Reread()
	if err != nil {
		return cfg, err
	}
	return f.override(cfg)
}

// addSandboxRanges parses one value of --sandbox-network, whose ranges are separated by commas.
func (f *serveFlags) addSandboxRanges(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		prefix, err := config.ParseSandboxRange(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		f.sandboxNetwork = append(f.sandboxNetwork, prefix)
	}
	return nil
}

// addressValue returns a flag value that stores an address to listen on.
func addressValue(address *string) pflag.Value {
	return command.FuncValue("host:port", func(text string) error {
		*address = text
		return config.CheckAddress(text)
	})
}
