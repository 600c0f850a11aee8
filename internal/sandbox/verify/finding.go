//go:build linux

package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxFindings is how many findings a result lists before it only counts the rest.
const maxFindings = 5

// A finding is one observation of a check. Its detail and fix are whole sentences for the user.
type finding struct {
	verdict     Verdict
	detail, fix string
}

func okFinding(format string, args ...any) finding {
	return finding{OK, fmt.Sprintf(format, args...), ""}
}

func openFinding(fix, format string, args ...any) finding {
	return finding{Open, fmt.Sprintf(format, args...), fix}
}

func unknownFinding(fix, format string, args ...any) finding {
	return finding{Unknown, fmt.Sprintf(format, args...), fix}
}

// cannotInspect returns the finding for something that the system would not show.
func cannotInspect(what string, err error) finding {
	return unknownFinding("Run it in a sandbox that has /proc and allows netlink and IP sockets.", "Cannot see %s: %v.", what, err)
}

// summarize combines a check's findings into a result with the worst verdict. It shows OK findings
// only if there are no others. Every result is made here, and is redacted, so that no token is printed
// even if it is part of a file's name.
func summarize(check Check, findings []finding) Result {
	withVerdict := func(verdict Verdict) []finding {
		return slices.DeleteFunc(unique(findings), func(f finding) bool { return f.verdict != verdict })
	}
	shown := append(withVerdict(Open), withVerdict(Unknown)...)
	if len(shown) == 0 {
		shown = withVerdict(OK)
	}
	if len(shown) == 0 {
		shown = []finding{unknownFinding("Report this as a bug.", "The check saw nothing.")}
	}
	var details, fixes []string
	for _, f := range shown[:min(len(shown), maxFindings)] {
		details, fixes = append(details, f.detail), append(fixes, f.fix)
	}
	if more := len(shown) - maxFindings; more > 0 {
		details = append(details, fmt.Sprintf("And %d more.", more))
	}
	return Result{check, shown[0].verdict, secrets.Redact(strings.Join(details, " ")), secrets.Redact(strings.Join(unique(fixes), " "))}
}
