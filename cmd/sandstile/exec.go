package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/agent/toolsetup"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

const (
	exportPause = 200 * time.Millisecond
	// exportSilence is how long exec waits before it says so, and for one answer of the filter.
	exportSilence = 2 * time.Second
)

type execFlags struct {
	from     pathFlag
	wait     time.Duration
	keepIPv6 bool
	verify   bool
	checks   verifyFlags
}

func newExecCommand() *cobra.Command {
	flags := execFlags{wait: 2 * time.Minute}
	cmd := &cobra.Command{
		Use:   "exec [--from FOLDER] [--verify] -- COMMAND...",
		Short: "Inside a sandbox: take a session's variables and files, and run a command",
		Long: `Wait for a sidecar's export and for its filter, write the session's files into HOME,
set its variables, and become the command. As an entrypoint, it sets up an image
that knows nothing of Sandstile. The image's own NO_PROXY is kept.

On Linux the command cannot make the sockets that get past a firewall. That takes
in IPv6, if an interface other than loopback has it and the filter is at an IPv4
address on the network. With --verify, the command starts only if the checks of
sandstile verify pass.`,
		Example: `  /sandstile/sandstile exec -- claude
  /sandstile/sandstile exec --verify --probe 1.1.1.1:443 -- claude`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give a COMMAND after --")
			}
			flags.verify = flags.verify || len(flags.checks.probes)+len(flags.checks.ports) > 0
			return flags.checks.parse()
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return execIn(cmd, flags, args)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().Var(&flags.from, "from", "the `folder` with "+sidecar.EnvironmentFile+" (default: the one that this program is in)")
	cmd.Flags().Func("wait", "the longest `duration` to wait for the session, and for the checks to pass (default 2m)", func(text string) error {
		given, err := duration.Parse(text)
		flags.wait = time.Duration(given)
		return err
	})
	cmd.Flags().BoolVar(&flags.keepIPv6, "keep-ipv6", false, "let the command make IPv6 sockets, with which it can reach link-local neighbours")
	cmd.Flags().BoolVar(&flags.verify, "verify", false, "start the command only if the sandbox passes sandstile verify; --probe and --admin-port imply it")
	flags.checks.addTo(cmd)
	_ = cmd.MarkFlagDirname("from")
	return cmd
}

func execIn(cmd *cobra.Command, flags execFlags, command []string) error {
	ctx, export, deadline := cmd.Context(), sidecar.Export(flags.from), time.Now().Add(flags.wait)
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	folder, err := os.UserHomeDir()
	if err == nil {
		folder, err = filepath.Abs(folder) // or the variables would hold only in this working folder
	}
	if err != nil {
		return fmt.Errorf("the session's files need a home: %w", err)
	}
	if export == "" {
		own, err := os.Executable()
		if err != nil {
			return err
		}
		export = sidecar.Export(filepath.Dir(own))
	}

	environment, err := awaitSession(ctx, export, flags.wait)
	if err != nil {
		return err
	}
	if err := confineSockets(ctx, environment.ProxyURL, flags.keepIPv6); err != nil {
		return err
	}
	// A user may try exec outside a sandbox, on the machine where serve runs.
	state, err := stateFolder(cmd)
	place := toolsetup.Place{Home: folder, OwnHome: err == nil && environment.IsFrom(string(state)) && (isAccountsHome(folder) || isInside(folder, string(state)))}
	if err := environment.MoveTo(folder); err != nil {
		return err
	}
	switch err := home.Write(folder, environment.PlainFiles()); {
	case errors.Is(err, os.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("the session's files go into HOME: %w; set HOME to a folder that this user can write to, such as a volume or a tmpfs", err)
	case err != nil:
		return fmt.Errorf("the session's files go into HOME: %w", err)
	}
	sayNotes(environment.Inherit(os.Getenv))
	environment.KeepNoProxy(os.Getenv)
	sayNotes(toolsetup.Apply(ctx, &environment, place))
	environ := environment.Over(os.Environ())
	if flags.verify {
		flags.checks.options.Environ = environ
		if err := awaitPass(ctx, flags.checks.options, deadline); err != nil {
			return err
		}
	}
	return become(program, command, environ)
}

func awaitSession(ctx context.Context, export sidecar.Export, wait time.Duration) (environment.Environment, error) {
	for start, told := time.Now(), false; ; {
		environment, err := liveSession(ctx, export)
		switch waited := time.Since(start); {
		case err == nil:
			return environment, nil
		case waited >= wait:
			return environment, fmt.Errorf("gave up waiting for a session after %s: %w", wait, err)
		case waited >= exportSilence && !told:
			say("Waiting for a session: %v.", err)
			told = true
		}
		select {
		case <-time.After(exportPause):
		case <-ctx.Done():
			return environment, errors.New("interrupted while waiting for a session")
		}
	}
}

// liveSession reads the export again once the filter answers. Before that, it may be
// what an earlier serve left.
func liveSession(ctx context.Context, export sidecar.Export) (environment environment.Environment, err error) {
	if environment, err = export.Read(); err != nil {
		return environment, err
	}
	proxy, err := url.Parse(environment.ProxyURL)
	if err != nil {
		return environment, errors.New("the export's proxy_url is no URL")
	}
	ctx, cancel := context.WithTimeout(ctx, exportSilence)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodHead, "http://sandstile.invalid/", nil)
	res, err := (&http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return environment, fmt.Errorf("the filter at %s does not answer this sandbox (%w)", proxy.Host, err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return environment, fmt.Errorf("the filter at %s answers %d, as it does once a session has ended", proxy.Host, res.StatusCode)
	}
	return export.Read()
}
