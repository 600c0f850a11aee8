package sandboxcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/sandbox/verify"
)

// verifyRetryInterval is the time between two rounds of the checks in "exec --verify".
const verifyRetryInterval = time.Second

// NewVerifyCommand returns the verify command.
func NewVerifyCommand(env *command.Env) *cobra.Command {
	var flags verifyFlags
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Inside a sandbox, check that the proxy is the only way out",
		Long: `Check that the proxy answers, and that there is no other way out of the sandbox.
The checks look for a route, the gateway, a resolver, IPv6, the admin port, a
container engine's socket, and a real token in the environment or the usual files.
The command fails if a check finds a way out, or cannot tell.

Run it inside the sandbox, as the agent's user. It contacts no outside host unless
--probe names one. If a firewall closes the network, as it does in Kubernetes, only
a probe can show that.`,
		Example: `  sandstile verify
  sandstile verify --probe 1.1.1.1:443`,
		Args:              cobra.MatchAll(cobra.NoArgs, flags.parse),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			flags.options.Environ = env.Environ
			results := verify.Run(ctx, flags.options)
			for _, result := range results {
				if !env.JSON {
					printResult(env.Out, env.OutStyler(), result)
				} else if err := env.PrintJSON(result); err != nil {
					return err
				}
			}
			return verifyError(results)
		}),
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&flags.options.SkipFolder, "searched", "", "skip this `folder`, which run has already searched for tokens")
	_ = cmd.Flags().MarkHidden("searched")
	return env.WithJSONFlag(cmd)
}

// verifyFlags are the flags that verify and exec share.
type verifyFlags struct {
	probes     []string
	adminPorts []uint
	options    verify.Options // filled in by parse
}

func (f *verifyFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.probes, "probe", nil, "check that this outside `host:port` cannot be reached (repeatable)")
	cmd.Flags().UintSliceVar(&f.adminPorts, "admin-port", nil, "check that this `port` of the proxy's host is closed, as well as 3129 and 9464 (repeatable)")
	cmd.Flag("admin-port").DefValue = "" // The help would otherwise show "(default [])".
}

func (f *verifyFlags) parse(*cobra.Command, []string) error {
	for _, probe := range f.probes {
		target, err := allowlist.ParseTarget(probe, 0)
		if err != nil {
			return fmt.Errorf("--probe takes HOST:PORT: %w", err)
		}
		f.options.Probes = append(f.options.Probes, target)
	}
	for _, port := range f.adminPorts {
		if port == 0 || port > math.MaxUint16 {
			return errors.New("--admin-port takes a port from 1 to 65535")
		}
		f.options.AdminPorts = append(f.options.AdminPorts, uint16(port))
	}
	return nil
}

// verifyUntilPassed runs the checks for "exec --verify". They run in this process, so they are
// under the same restrictions as the command will be. They are repeated until the deadline,
// because a cluster may enforce its network policies only some seconds after a pod starts.
func verifyUntilPassed(ctx context.Context, env *command.Env, options verify.Options, deadline time.Time) error {
	for attempt := 1; ; attempt++ {
		results := verify.Run(ctx, options)
		err := verifyError(results)
		if err == nil {
			env.Messagef("The sandbox passed every check.")
			return nil
		}
		if !time.Now().Before(deadline) || slices.ContainsFunc(results, isPermanentFailure) {
			for _, result := range results {
				printResult(env.Err, env.ErrStyler(), result)
			}
			return fmt.Errorf("the command was not started, because %w", err)
		}
		if attempt == 1 {
			env.Messagef("Checking again until --wait is over, because %v.", err)
		}
		select {
		case <-time.After(verifyRetryInterval):
		case <-ctx.Done():
			return errors.New("interrupted while checking the sandbox")
		}
	}
}

// isPermanentFailure reports whether a check has found something that no firewall will close.
func isPermanentFailure(result verify.Result) bool {
	return result.Verdict == verify.Open && slices.Contains([]verify.Check{verify.Runtime, verify.Environment, verify.Files}, result.Check)
}

func printResult(out io.Writer, styler console.Styler, result verify.Result) {
	styles := map[verify.Verdict]console.Style{verify.OK: console.Green, verify.Open: console.Red, verify.Unknown: console.Yellow}
	text := result.Detail
	if result.Fix != "" {
		text += " Fix: " + result.Fix
	}
	verdict := styler.Apply(styles[result.Verdict], fmt.Sprintf("%-7s", result.Verdict))
	fmt.Fprintf(out, "%s  %-11s  %s\n", verdict, result.Check, console.Escape(text))
}

// verifyError returns an error that names the failed checks, or nil if the sandbox has passed.
func verifyError(results []verify.Result) error {
	if verify.Passed(results) {
		return nil
	}
	var failed []string
	for _, result := range results {
		if result.Verdict != verify.OK {
			failed = append(failed, fmt.Sprintf("%s is %s", result.Check, result.Verdict))
		}
	}
	return fmt.Errorf("the sandbox did not pass: %s", strings.Join(failed, ", "))
}
