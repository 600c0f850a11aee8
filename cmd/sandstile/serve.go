package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/config"
	"github.com/sandstile/sandstile/internal/daemon"
)

// drainTime ends before the 10 seconds after which a container engine kills.
const drainTime = 8 * time.Second

type serveFlags struct {
	config                 string
	listen, admin, metrics addressFlag
}

func newServeCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Long: `Run the proxy and its admin API until interrupted.

With no configuration it allows nothing, asks about every host, and takes
credentials from ANTHROPIC_API_KEY (or CLAUDE_CODE_OAUTH_TOKEN) and OPENAI_API_KEY.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              action(func(cmd *cobra.Command, _ []string) error { return serve(cmd, flags) }),
	}
	cmd.Flags().StringVar(&flags.config, "config", "", "the configuration `file` (default: sandstile/config.yaml in the platform's folder)")
	cmd.Flags().Var(&flags.listen, "listen", "the proxy's address (default 127.0.0.1:3128)")
	cmd.Flags().Var(&flags.admin, "admin", "the admin API's address (default 127.0.0.1:3129)")
	cmd.Flags().Var(&flags.metrics, "metrics", "an address for /metrics without a token (default: none)")
	return cmd
}

func serve(cmd *cobra.Command, flags serveFlags) error {
	c, err := config.Load(flags.config)
	if err != nil {
		return err
	}
	flags.listen.override(&c.Listen)
	flags.admin.override(&c.Admin)
	flags.metrics.override(&c.Metrics)
	folder, err := stateFolder(cmd)
	if err != nil {
		return err
	}

	// Or a reader of the log that goes away would end the proxy on the spot.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stderr := newLogWriter(os.Stderr)
	defer stderr.close()
	log := newLogger(stderr)
	options := daemon.Options{Config: c, State: folder, Logger: log, Version: buildVersion()}
	d, err := daemon.Start(cmd.Context(), options)
	if err != nil {
		return err
	}
	greet(d, options)
	stderr.start()
	for _, warning := range c.Warnings {
		log.Warn(warning)
	}

	select {
	case <-cmd.Context().Done():
	case err = <-d.Failed():
	}
	ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	log.Info("stopping; open requests may finish, unless you interrupt again", zap.Duration("within", drainTime))
	return errors.Join(err, d.Shutdown(ctx))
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
