package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/piped"
)

const acceptUnpushed = "--accept-unpushed"

// missingFlags returns all those that the findings need beyond consent.
func (p proposal) missingFlags(consent patch.Consent) (flags []string) {
	need := func(flag string, given bool, found func(patch.Report) bool) {
		if !given && slices.ContainsFunc(p.Reports(), found) {
			flags = append(flags, flag)
		}
	}
	need("--accept-sensitive", consent.Sensitive, func(r patch.Report) bool { return len(r.Sensitive) > 0 })
	need("--accept-secrets", consent.Secrets, func(r patch.Report) bool { return len(r.Secrets) > 0 })
	need("--accept-undone", consent.Undone, func(r patch.Report) bool { return len(r.Undone) > 0 })
	need(acceptUnpushed, consent.Unpushed, func(r patch.Report) bool { return len(r.Unpushed) > 0 })
	return flags
}

// printUnaccepted prints the changes that need consent, if consent lacks some that they need.
func (p proposal) printUnaccepted(ctx context.Context, consent patch.Consent) error {
	consent.Unpushed = true // which is about no file
	if len(p.missingFlags(consent)) == 0 {
		return nil
	}
	return piped.Through(func(w io.Writer) error { return p.WriteNeedingConsent(ctx, w) }, printPatch)
}

// withWayOn adds all that the user must do about a proposal that consent does not allow, so that one more try is enough.
func (p proposal) withWayOn(err error, consent patch.Consent) error {
	if cause := p.Allows(consent); cause == nil || !errors.Is(err, cause) {
		return err
	}
	steps := []string{"nothing was done, and they are kept"}
	if paths := p.Excludable(); len(paths) > 3 {
		steps = append(steps, "--exclude PATH leaves a file or a folder out")
	} else if len(paths) > 0 {
		steps = append(steps, "to go on with the rest, add --exclude "+strings.Join(each(paths, shellWord), " --exclude "))
	}
	switch flags := p.missingFlags(consent); {
	case len(flags) == 0:
	case flags[0] == acceptUnpushed:
		steps = append(steps, "push your own commits first, or give "+acceptUnpushed)
	default:
		steps = append(steps, "read the changes above and give "+strings.Join(flags, " ")+", or leave their files out with --exclude")
	}
	return fmt.Errorf("%w: %s", err, strings.Join(steps, "; "))
}
