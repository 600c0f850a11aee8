package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/sandbox/verify"
)

var verdictStyles = map[verify.Verdict]style{verify.OK: green, verify.Open: red, verify.Unknown: yellow}

func newVerifyCommand() *cobra.Command {
	var (
		checks verifyFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check from inside a sandbox that the filter is its only way out",
		Long: `Check that the filter answers, and that no other way out is open: a route, the
gateway, a resolver, IPv6, the admin port, a container runtime's socket, or a real
token in the environment or the usual files. It fails if one is open or cannot be
judged.

Run it inside the sandbox, as the agent's user. It contacts no outside host unless
--probe names one. Where a firewall closes the network, as in Kubernetes, it takes
a probe to show that.`,
		Example: `  sandstile verify
  sandstile verify --probe 1.1.1.1:443`,
		Args:              cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error { return checks.parse() }),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			return printVerdicts(verify.Run(cmd.Context(), checks.options), asJSON)
		}),
	}
	checks.addTo(cmd)
	cmd.Flags().StringVar(&checks.options.Searched, "searched", "", "a `folder` that run has searched for tokens already")
	_ = cmd.Flags().MarkHidden("searched")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

// verifyFlags are the flags that verify and exec share.
type verifyFlags struct {
	probes  []string
	ports   []uint
	options verify.Options // set by parse
}

func (f *verifyFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.probes, "probe", nil, "an outside `host:port` that must prove unreachable (repeatable)")
	cmd.Flags().UintSliceVar(&f.ports, "admin-port", nil, "a `port` of the filter that must be closed, besides 3129 and 9464 (repeatable)")
	cmd.Flag("admin-port").DefValue = "" // or the help would show []
}

func (f *verifyFlags) parse() error {
	for _, probe := range f.probes {
		target, err := allowlist.ParseTarget(probe, 0)
		if err != nil {
			return fmt.Errorf("--probe takes HOST:PORT: %w", err)
		}
		f.options.Probes = append(f.options.Probes, target)
	}
	for _, port := range f.ports {
		if port == 0 || port > math.MaxUint16 {
			return errors.New("--admin-port takes a port from 1 to 65535")
		}
		f.options.AdminPorts = append(f.options.AdminPorts, uint16(port))
	}
	return nil
}

// printVerdicts fails unless all are ok.
func printVerdicts(results []verify.Result, asJSON bool) error {
	for _, r := range results {
		if !asJSON {
			printVerdict(os.Stdout, r)
		} else if err := printJSON(r); err != nil {
			return err
		}
	}
	return failureOf(results)
}

func printVerdict(to *os.File, r verify.Result) {
	text := r.Detail
	if r.Fix != "" {
		text += " Fix: " + r.Fix
	}
	fmt.Fprintf(to, "%s  %-11s  %s\n", takesColour(to).paint(verdictStyles[r.Verdict], fmt.Sprintf("%-7s", r.Verdict)), r.Check, printable(text))
}

// failureOf names the checks that are not ok. It returns nil if the sandbox passed.
func failureOf(results []verify.Result) error {
	if verify.Passed(results) {
		return nil
	}
	var failed []string
	for _, r := range results {
		if r.Verdict != verify.OK {
			failed = append(failed, fmt.Sprintf("%s is %s", r.Check, r.Verdict))
		}
	}
	return fmt.Errorf("the sandbox did not pass: %s", strings.Join(failed, ", "))
}
