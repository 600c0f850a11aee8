package sandboxcmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/agent/toolsetup"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

const (
	sessionPollInterval = 200 * time.Millisecond
	// waitNoticeDelay is how long exec waits for a session before it says that it is waiting.
	waitNoticeDelay = 2 * time.Second
	// probeTimeout limits one attempt to reach the proxy.
	probeTimeout = 2 * time.Second
)

var errBadProxyURL = errors.New("the export's proxy_url is no URL")

type execFlags struct {
	from     string
	agent    string
	wait     time.Duration
	keepIPv6 bool
	verify   bool
	checks   verifyFlags
}

// NewExecCommand returns the exec command.
func NewExecCommand(env *command.Env) *cobra.Command {
	flags := execFlags{wait: 2 * time.Minute}
	cmd := &cobra.Command{
		Use:   "exec [--from FOLDER] [--agent NAME] [--verify] -- COMMAND...",
		Short: "Inside a sandbox, set up a session's variables and files and run a command",
		Long: `Wait for a sidecar's export folder and for its proxy, write the session's files into
HOME, set the session's variables, and replace this process with COMMAND. As an
entrypoint, it sets up an image that knows nothing about Sandstile. The image's own
NO_PROXY is kept. With --agent, it also adds the variables
and files of that agent's entry.

On Linux, COMMAND cannot open the kinds of socket that get past a firewall. That
includes IPv6 sockets if an interface other than loopback has IPv6 and the proxy is
at an IPv4 address on the network.

With --verify, COMMAND starts only if the checks of "sandstile verify" pass.`,
		Example: `  /sandstile/sandstile exec -- claude
  /sandstile/sandstile exec --agent gemini --verify --probe 1.1.1.1:443 -- gemini`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give a COMMAND after --")
			}
			if len(flags.checks.probes) > 0 || len(flags.checks.adminPorts) > 0 {
				flags.verify = true
			}
			return flags.checks.parse(cmd, args)
		},
		RunE: command.Action(func(ctx context.Context, args []string) error { return setUpAndExec(ctx, env, flags, args) }),
	}
	set := cmd.Flags()
	set.SetInterspersed(false)
	set.Var(env.PathValue(&flags.from), "from", "read "+sidecar.EnvironmentFile+" from this `folder` (default: the folder that this program is in)")
	set.Func("wait", "wait at most this `duration` for the session, and for the checks to pass (default 2m)", func(text string) error {
		wait, err := duration.Parse(text)
		flags.wait = time.Duration(wait)
		return err
	})
	set.BoolVar(&flags.keepIPv6, "keep-ipv6", false, "let the command open IPv6 sockets, with which it can reach link-local neighbours")
	set.BoolVar(&flags.verify, "verify", false, `start the command only if the sandbox passes "sandstile verify" (implied by --probe and --admin-port)`)
	addAgentFlag(env, cmd, &flags.agent)
	flags.checks.addTo(cmd)
	_ = cmd.MarkFlagDirname("from")
	return cmd
}

func setUpAndExec(ctx context.Context, env *command.Env, flags execFlags, args []string) error {
	deadline := time.Now().Add(flags.wait)
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	homeDir, err := absoluteHomeDir(env)
	if err != nil {
		return fmt.Errorf("the session's files need a home: %w", err)
	}
	export := sidecar.Export(flags.from)
	if export == "" {
		executable, err := os.Executable()
		if err != nil {
			return err
		}
		export = sidecar.Export(filepath.Dir(executable))
	}

	sandboxEnv, err := waitForSession(ctx, env, export, flags.wait)
	if err != nil {
		return err
	}
	if err := restrictSockets(ctx, sandboxEnv.ProxyURL, flags.keepIPv6); err != nil {
		return err
	}
	if err := addAgent(&sandboxEnv, sandboxEnv.Agents, flags.agent, homeDir); err != nil {
		return err
	}
	if err := setUpHome(ctx, env, &sandboxEnv, homeDir); err != nil {
		return err
	}
	if script, ok := toolsetup.Wrapper(&sandboxEnv, args[0]); ok {
		program = script
	}
	environ := sandboxEnv.ApplyTo(env.Environ)
	if flags.verify {
		options := flags.checks.options
		options.Environ = environ
		if err := verifyUntilPassed(ctx, env, options, deadline); err != nil {
			return err
		}
	}
	return env.Exec(program, args, environ)
}

// absoluteHomeDir returns $HOME as an absolute path, so that variables which point into it hold in every working folder.
func absoluteHomeDir(env *command.Env) (string, error) {
	homeDir, err := env.HomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Abs(homeDir)
}

// setUpHome writes the session's files into homeDir, and completes sandboxEnv for this sandbox.
func setUpHome(ctx context.Context, env *command.Env, sandboxEnv *environment.Environment, homeDir string) error {
	// A user may try exec outside a sandbox, on the server's machine. Their own browser must not come to trust the CA.
	stateFolder, err := env.StateFolder()
	onServerMachine := err == nil && sandboxEnv.HasCAFrom(string(stateFolder))
	isRealHome := onServerMachine && (isAccountHome(homeDir) || isInside(string(stateFolder), homeDir))

	if err := sandboxEnv.MoveToHome(homeDir); err != nil {
		return err
	}
	err = home.Write(homeDir, sandboxEnv.FilesToWrite())
	if errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return fmt.Errorf("the session's files go into HOME: %w; set HOME to a folder that this user can write to, such as a volume or a tmpfs", err)
	}
	if err != nil {
		return fmt.Errorf("the session's files go into HOME: %w", err)
	}
	printNotices(env, sandboxEnv.Inherit(env.Getenv))
	sandboxEnv.MergeNoProxy(env.Getenv)
	// If either is unknown, the proxy refuses that spelling of the sandbox, and nothing else is lost.
	hostname, _ := os.Hostname()
	addrs, _ := net.InterfaceAddrs()
	sandboxEnv.BypassSelf(hostname, addrs)
	behindRelay := sandboxEnv.ProxyURL == "http://"+loopback.FilterAddrPort(filter.Proxy).String()
	printNotices(env, toolsetup.Apply(ctx, sandboxEnv, toolsetup.Target{Home: homeDir, SharedHome: isRealHome, BehindRelay: behindRelay}))
	return nil
}

// waitForSession waits until the export folder describes a session that the proxy accepts.
func waitForSession(ctx context.Context, env *command.Env, export sidecar.Export, timeout time.Duration) (environment.Environment, error) {
	start := time.Now()
	announced := false
	for {
		sandboxEnv, err := readLiveExport(ctx, export)
		if err == nil {
			return sandboxEnv, nil
		}
		waited := time.Since(start)
		if waited >= timeout {
			return environment.Environment{}, fmt.Errorf("gave up waiting for a session after %s: %w", timeout, err)
		}
		if waited >= waitNoticeDelay && !announced {
			env.Messagef("Waiting for a session: %v.", err)
			announced = true
		}
		select {
		case <-time.After(sessionPollInterval):
		case <-ctx.Done():
			return environment.Environment{}, errors.New("interrupted while waiting for a session")
		}
	}
}

// readLiveExport reads the export a second time once the proxy answers. Before that, the folder
// may still have what an earlier server left there.
func readLiveExport(ctx context.Context, export sidecar.Export) (environment.Environment, error) {
	sandboxEnv, err := export.Read()
	if err != nil {
		return environment.Environment{}, err
	}
	if err := probeProxy(ctx, sandboxEnv.ProxyURL); err != nil {
		return environment.Environment{}, err
	}
	return export.Read()
}

// probeProxy asks for sandstile.invalid, which the proxy answers itself for an open session.
func probeProxy(ctx context.Context, proxyURL string) error {
	proxy, err := url.Parse(proxyURL)
	if err != nil {
		return errBadProxyURL
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://sandstile.invalid/", nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}
	res, err := transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("the filter at %s does not answer this sandbox (%w)", proxy.Host, err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("the filter at %s answers %d, as it does once a session has ended", proxy.Host, res.StatusCode)
	}
	return nil
}
