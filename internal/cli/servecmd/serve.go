// Package servecmd implements serve, and the commands that look after a running server: reload,
// stop, health, backup and credentials. Start with [NewServeCommand].
package servecmd

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
)

// drainTimeout is shorter than the 10 seconds after which a container engine kills a process.
const drainTimeout = 8 * time.Second

// NewServeCommand returns the serve command.
func NewServeCommand(env *command.Env) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Long: `Run the proxy and its admin API until interrupted. SIGHUP reloads the configuration.

Without a configuration file, the proxy allows nothing and asks about every host.
It then takes its credentials from ANTHROPIC_API_KEY (or CLAUDE_CODE_OAUTH_TOKEN),
OPENAI_API_KEY, GEMINI_API_KEY and COPILOT_GITHUB_TOKEN. A key goes to the gateway
in a variable such as ANTHROPIC_BASE_URL, if that is set.

With --sidecar, the proxy serves a single sandbox. It recognises that sandbox by
its network or its relay, and not by a password.`,
		Args:              cobra.MatchAll(cobra.NoArgs, flags.validate),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              command.Action(func(ctx context.Context, _ []string) error { return serve(ctx, env, &flags) }),
	}
	flags.addTo(cmd, env)
	return cmd
}

func serve(ctx context.Context, env *command.Env, flags *serveFlags) error {
	sighup := make(chan os.Signal, 1)
	signal.Notify(sighup, syscall.SIGHUP)
	cfg, err := config.Load(flags.config)
	if err != nil {
		return err
	}
	cfg, err = flags.override(cfg)
	if err != nil {
		return err
	}
	folder, err := env.StateFolder()
	if err != nil {
		return err
	}

	raiseThreadLimit(env)
	// Without a handler for SIGPIPE, the proxy would die as soon as the reader of its log went away.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stderr := env.Err
	if file, ok := stderr.(*os.File); ok {
		// This limits the log's size if stderr is the folder's log file, as it is for a server in the background.
		stderr = folder.RotateLog(file)
	}
	logOutput := newLogWriter(stderr)
	defer logOutput.close()
	logger := newLogger(env.Console, logOutput)

	options := server.Options{
		Config:         cfg,
		Reread:         flags.reread,
		State:          folder,
		Export:         sidecar.Export(flags.export),
		Logger:         logger,
		Version:        env.Version,
		SetTotalMemory: func(total int64) { setSoftMemoryLimit(env, total) },
	}
	srv, err := server.Start(ctx, options)
	if err != nil {
		return err
	}
	printBanner(env, srv, options)
	logOutput.start()
	for _, warning := range cfg.Warnings {
		logger.Warn(warning)
	}

	var reloads sync.WaitGroup
	defer reloads.Wait()
	err = reloadUntilStopped(ctx, srv, sighup, &reloads)

	// A second interrupt cuts the open requests short.
	drainCtx, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
	defer stop()
	drainCtx, cancel := context.WithTimeout(drainCtx, drainTimeout)
	defer cancel()
	if err == nil {
		logger.Info("stopping; open requests may finish, unless you interrupt now", zap.Duration("within", drainTimeout))
	}
	return errors.Join(err, srv.Shutdown(drainCtx))
}

// reloadUntilStopped reloads the configuration on each SIGHUP until the server has to stop. Each
// reload runs in a goroutine of its own, because one that waits for the disk must not delay a stop.
func reloadUntilStopped(ctx context.Context, srv *server.Server, sighup <-chan os.Signal, reloads *sync.WaitGroup) error {
	for {
		select {
		case <-sighup:
			reloads.Go(func() { _, _ = srv.Reload(ctx) }) // Reload logs its result.
		case <-ctx.Done():
			return nil
		case err := <-srv.StopRequested():
			return err
		}
	}
}

const (
	// softLimitPercent is the share of limits.total_memory from which the garbage collector
	// works harder, where it would otherwise let the heap double.
	softLimitPercent = 44
	// minThreads is how many threads may run Go code at once on a small machine. There a sandbox
	// often takes a thread's processor, and the requests behind that thread wait while another
	// processor is idle.
	minThreads = 4
)

// setSoftMemoryLimit derives the Go runtime's memory limit from limits.total_memory, unless
// the user has configured the garbage collector.
func setSoftMemoryLimit(env *command.Env, totalMemory int64) {
	if env.Getenv("GOMEMLIMIT") == "" && env.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(totalMemory / 100 * softLimitPercent)
	}
}

// raiseThreadLimit raises GOMAXPROCS on a small machine, unless the user or a container's CPU
// limit has set it.
func raiseThreadLimit(env *command.Env) {
	if cores := runtime.NumCPU(); env.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == cores && cores < minThreads {
		runtime.GOMAXPROCS(min(2*cores, minThreads))
	}
}
