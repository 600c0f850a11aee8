package servecmd

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server/config"
)

type serveFlags struct {
	config, export, relay  string
	listen, admin, metrics addressValue
	sidecar                bool
	sandboxNetwork         networkValue
}

func (f *serveFlags) addTo(cmd *cobra.Command, env *command.Env) {
	env.AddConfigFlag(cmd, &f.config)
	set := cmd.Flags()
	set.Var(&f.listen, "listen", "serve the proxy at this address (default 127.0.0.1:3128)")
	set.Var(&f.admin, "admin", "serve the admin API at this address (default 127.0.0.1:3129)")
	set.Var(&f.metrics, "metrics", "serve /metrics at this address, without a token (default: no such address)")
	set.BoolVar(&f.sidecar, "sidecar", false, `serve only the session "default", and ask for no proxy password`)
	set.Var(&f.sandboxNetwork, "sandbox-network", "let only this address range use the proxy, and keep it from the admin API (repeatable)")
	set.Var(env.PathValue(&f.export), "export", "with --sidecar, write the files that the sandbox needs into this `folder`")
	set.Var(env.PathValue(&f.relay), "relay", "with --sidecar, accept connections only from the relay that shares this `folder`")
	_ = cmd.MarkFlagDirname("export")
	_ = cmd.MarkFlagDirname("relay")
}

func (f *serveFlags) validate() error {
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
	cfg.Listen = cmp.Or(string(f.listen), cfg.Listen)
	cfg.Admin = cmp.Or(string(f.admin), cfg.Admin)
	cfg.Metrics = cmp.Or(string(f.metrics), cfg.Metrics)
	cfg.Sidecar = f.sidecar
	cfg.Relay = loopback.HandoverFolder(f.relay)
	if len(f.sandboxNetwork) > 0 {
		cfg.SandboxNetwork = sidecar.Network(f.sandboxNetwork)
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

// A networkValue is a flag value that collects address ranges, which may be separated by commas.
type networkValue sidecar.Network

func (v *networkValue) String() string { return formatNetwork(sidecar.Network(*v)) }
func (v *networkValue) Type() string   { return "cidr" }

func (v *networkValue) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		prefix, err := config.ParseSandboxRange(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		*v = append(*v, prefix)
	}
	return nil
}

func formatNetwork(network sidecar.Network) string { return strings.Trim(fmt.Sprint(network), "[]") }

// An addressValue is a flag value with an address to listen on.
type addressValue string

func (v *addressValue) String() string { return string(*v) }
func (v *addressValue) Type() string   { return "host:port" }

func (v *addressValue) Set(text string) error {
	*v = addressValue(text)
	return config.CheckAddress(text)
}
