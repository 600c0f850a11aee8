package changescmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/cli/format"
)

const (
	acceptUnpushedFlag = "--accept-unpushed"
	// maxSuggestedExcludes is the most paths for which an error spells out the --exclude flags.
	maxSuggestedExcludes = 3
)

// missingFlags returns the flags that the findings need and that consent lacks. The flag for unpushed commits comes last.
func (p *proposal) missingFlags(consent patch.Consent) []string {
	var flags []string
	require := func(flag string, given bool, hasFindings func(patch.Report) bool) {
		if !given && slices.ContainsFunc(p.Reports(), hasFindings) {
			flags = append(flags, flag)
		}
	}
	require("--accept-sensitive", consent.Sensitive, func(r patch.Report) bool { return len(r.Sensitive) > 0 })
	require("--accept-secrets", consent.Secrets, func(r patch.Report) bool { return len(r.Secrets) > 0 })
	require("--accept-undone", consent.Undone, func(r patch.Report) bool { return len(r.Undone) > 0 })
	require(acceptUnpushedFlag, consent.Unpushed, func(r patch.Report) bool { return len(r.Unpushed) > 0 })
	return flags
}

// showAndPublish prints the summary and publishes without asking. It first prints the diff of the
// files that need consent, unless the user has accepted them all.
func (p *proposal) showAndPublish(ctx context.Context, consent patch.Consent) error {
	// Unpushed commits have no diff to show.
	if missing := p.missingFlags(consent); len(missing) > 0 && missing[0] != acceptUnpushedFlag {
		if err := p.printDiff(ctx, p.WriteNeedingConsent); err != nil {
			return err
		}
	}
	p.printSummary()
	return p.publish(ctx, consent)
}

// printDiff prints the patch that write produces.
func (p *proposal) printDiff(ctx context.Context, write func(context.Context, io.Writer) error) error {
	return git.Pipe(
		func(w io.Writer) error { return write(ctx, w) },
		func(r io.Reader) error { return printPatch(p.console, r) })
}

// addAdvice extends an error that comes from a refused file or from missing consent with all that
// the user must do, so that one more try is enough. It returns any other error unchanged.
func (p *proposal) addAdvice(err error, consent patch.Consent) error {
	if refusal := p.Allows(consent); refusal == nil || !errors.Is(err, refusal) {
		return err
	}
	advice := []string{"nothing was done, and they are kept"}
	if paths := p.SuggestedExclusions(); len(paths) > maxSuggestedExcludes {
		advice = append(advice, "--exclude PATH leaves a file or a folder out")
	} else if len(paths) > 0 {
		advice = append(advice, "to go on with the rest, add --exclude "+strings.Join(format.Each(paths, format.ShellWord), " --exclude "))
	}
	switch flags := p.missingFlags(consent); {
	case len(flags) == 0:
	case flags[0] == acceptUnpushedFlag:
		advice = append(advice, "push your own commits first, or give "+acceptUnpushedFlag)
	default:
		advice = append(advice, "read the changes above and give "+strings.Join(flags, " ")+", or leave their files out with --exclude")
	}
	return fmt.Errorf("%w: %s", err, strings.Join(advice, "; "))
}

// addConsentFlags adds the flags with which the user accepts findings in both apply and push.
func addConsentFlags(cmd *cobra.Command, consent *patch.Consent) {
	set := cmd.Flags()
	set.BoolVar(&consent.Sensitive, "accept-sensitive", false,
		"accept changes to files that run by themselves, such as CI workflows, hooks, install scripts, editor tasks and agent settings")
	set.BoolVar(&consent.Secrets, "accept-secrets", false, "accept new text that looks like a key, a token or a password")
}
