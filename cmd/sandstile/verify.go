package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/verify"
)

var verdictStyles = map[verify.Verdict]style{verify.OK: green, verify.Open: red, verify.Unknown: yellow}

func newVerifyCommand() *cobra.Command {
	var (
		probes  []string
		ports   []uint
		asJSON  bool
		options verify.Options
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
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			for _, probe := range probes {
				target, err := allowlist.ParseTarget(probe, 0)
				if err != nil {
					return fmt.Errorf("--probe takes HOST:PORT: %w", err)
				}
				options.Probes = append(options.Probes, target)
			}
			for _, port := range ports {
				if port == 0 || port > math.MaxUint16 {
					return errors.New("--admin-port takes a port from 1 to 65535")
				}
				options.AdminPorts = append(options.AdminPorts, uint16(port))
			}
			return nil
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			return printVerdicts(verify.Run(cmd.Context(), options), asJSON)
		}),
	}
	cmd.Flags().StringArrayVar(&probes, "probe", nil, "an outside `host:port` that must prove unreachable (repeatable)")
	cmd.Flags().UintSliceVar(&ports, "admin-port", nil, "a `port` of the filter that must be closed, besides 3129 and 9464 (repeatable)")
	cmd.Flag("admin-port").DefValue = "" // or the help would show []
	addJSONFlag(cmd, &asJSON)
	return cmd
}

// printVerdicts fails unless all are ok.
func printVerdicts(results []verify.Result, asJSON bool) error {
	colour, failed := takesColour(os.Stdout), []string{}
	for _, r := range results {
		if r.Verdict != verify.OK {
			failed = append(failed, fmt.Sprintf("%s is %s", r.Check, r.Verdict))
		}
		if asJSON {
			if err := printJSON(r); err != nil {
				return err
			}
			continue
		}
		text := r.Detail
		if r.Fix != "" {
			text += " Fix: " + r.Fix
		}
		fmt.Printf("%s  %-11s  %s\n", colour.paint(verdictStyles[r.Verdict], fmt.Sprintf("%-7s", r.Verdict)), r.Check, printable(text))
	}
	if !verify.Passed(results) {
		return fmt.Errorf("the sandbox did not pass: %s", strings.Join(failed, ", "))
	}
	return nil
}
