package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
)

// drainTime ends before the 10 seconds after which a container engine kills.
const drainTime = 8 * time.Second

type serveFlags struct {
	config, export, relay  pathFlag
	listen, admin, metrics addressFlag
	sidecar                bool
	sandboxNetwork         networkFlag
}

func newServeCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Long: `Run the proxy and its admin API until interrupted. SIGHUP reloads the configuration.

With no configuration it allows nothing, asks about every host, and takes
credentials from ANTHROPIC_API_KEY (or CLAUDE_CODE_OAUTH_TOKEN) and OPENAI_API_KEY.

With --sidecar it serves one sandbox, which it knows by its network or its relay.`,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if flags.export != "" && !flags.sidecar {
				return errors.New("--export needs --sidecar, or it would hold the session's password")
			}
			if flags.relay != "" && !flags.sidecar {
				return errors.New("--relay needs --sidecar, since a relay's connections name no session")
			}
			return nil
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              action(func(cmd *cobra.Command, _ []string) error { return serve(cmd, flags) }),
	}
	addConfigFlag(cmd, &flags.config)
	cmd.Flags().Var(&flags.listen, "listen", "the proxy's address (default 127.0.0.1:3128)")
	cmd.Flags().Var(&flags.admin, "admin", "the admin API's address (default 127.0.0.1:3129)")
	cmd.Flags().Var(&flags.metrics, "metrics", "an address for /metrics without a token (default: none)")
	cmd.Flags().BoolVar(&flags.sidecar, "sidecar", false, "serve only the session \"default\", with no proxy password")
	cmd.Flags().Var(&flags.sandboxNetwork, "sandbox-network", "the addresses of sandboxes, which alone reach the proxy and never the admin API; may be repeated")
	cmd.Flags().Var(&flags.export, "export", "write what a sidecar's sandbox needs into this `folder`")
	cmd.Flags().Var(&flags.relay, "relay", "take a sidecar's connections only from the relay that shares this `folder`")
	_ = cmd.MarkFlagDirname("export")
	_ = cmd.MarkFlagDirname("relay")
	return cmd
}

func serve(cmd *cobra.Command, flags serveFlags) error {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	c, err := flags.over(config.Load(string(flags.config)))
	if err != nil {
		return err
	}
	folder, err := stateFolder(cmd)
	if err != nil {
		return err
	}

	raiseThreadLimit()
	// Or a reader of the log that goes away would end the proxy on the spot.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stderr := newLogWriter(folder.LimitLog(os.Stderr))
	defer stderr.close()
	log := newLogger(stderr)
	reread := func(c config.Config) (config.Config, error) { return flags.over(c.Reread()) }
	options := server.Options{Config: c, Reread: reread, State: folder, Export: sidecar.Export(flags.export), Logger: log, Version: buildVersion(), SetTotalMemory: setSoftMemoryLimit}
	d, err := server.Start(cmd.Context(), options)
	if err != nil {
		return err
	}
	greet(d, options)
	stderr.start()
	for _, warning := range c.Warnings {
		log.Warn(warning)
	}

	var reloads sync.WaitGroup
	defer reloads.Wait()
	err = reloadUntilStopped(cmd.Context(), d, hangUps, &reloads)
	ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	if err == nil {
		log.Info("stopping; open requests may finish, unless you interrupt now", zap.Duration("within", drainTime))
	}
	return errors.Join(err, d.Shutdown(ctx))
}

// reloadUntilStopped waits for no reload, since one may wait for the disk.
func reloadUntilStopped(ctx context.Context, d *server.Daemon, hangUps <-chan os.Signal, reloads *sync.WaitGroup) error {
	for {
		select {
		case <-hangUps:
			reloads.Go(func() { _, _ = d.Reload(ctx) }) // it logs the result
		case <-ctx.Done():
			return nil
		case err := <-d.MustStop():
			return err
		}
	}
}

// over lets the flags beat a configuration that has just been read.
func (f serveFlags) over(c config.Config, err error) (config.Config, error) {
	if err != nil {
		return c, err
	}
	f.listen.override(&c.Listen)
	f.admin.override(&c.Admin)
	f.metrics.override(&c.Metrics)
	c.Sidecar, c.Relay = f.sidecar, loopback.Handover(f.relay)
	if len(f.sandboxNetwork) > 0 {
		c.SandboxNetwork = sidecar.Network(f.sandboxNetwork)
	}
	err = c.Finish()
	return c, err
}

type networkFlag sidecar.Network

func (n *networkFlag) String() string { return strings.Trim(fmt.Sprint(*n), "[]") }
func (n *networkFlag) Type() string   { return "cidr" }

func (n *networkFlag) Set(s string) error {
	for item := range strings.SplitSeq(s, ",") {
		prefix, err := config.ParseSandboxRange(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		*n = append(*n, prefix)
	}
	return nil
}

// An addressFlag is an address to listen on, or empty if it was not given.
type addressFlag string

func (a *addressFlag) String() string { return string(*a) }
func (a *addressFlag) Type() string   { return "host:port" }

func (a *addressFlag) Set(s string) error {
	*a = addressFlag(s)
	return config.CheckAddress(s)
}

func (a *addressFlag) override(setting *string) {
	if *a != "" {
		*setting = string(*a)
	}
}
