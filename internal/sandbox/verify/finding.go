//go:build linux

package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxFindings is how many a result spells out.
const maxFindings = 5

// A finding is one thing that a check saw. Its detail and fix are whole sentences.
type finding struct {
	verdict     Verdict
	detail, fix string
}

func closed(format string, args ...any) finding {
	return finding{OK, fmt.Sprintf(format, args...), ""}
}

func open(fix, format string, args ...any) finding {
	return finding{Open, fmt.Sprintf(format, args...), fix}
}

func unknown(fix, format string, args ...any) finding {
	return finding{Unknown, fmt.Sprintf(format, args...), fix}
}

// unseen is for what the system would not show.
func unseen(what string, err error) finding {
	return unknown("Run it in a sandbox that has /proc and allows netlink and IP sockets.", "Cannot see %s: %v.", what, err)
}

// sumUp gives the worst verdict, and leaves out what is closed unless all is. Every
// result passes through here, so none holds a token, not even in a name.
func sumUp(check Check, findings []finding) Result {
	with := func(verdict Verdict) []finding {
		return slices.DeleteFunc(distinct(findings), func(f finding) bool { return f.verdict != verdict })
	}
	shown := append(with(Open), with(Unknown)...)
	if len(shown) == 0 {
		shown = with(OK)
	}
	if len(shown) == 0 {
		shown = []finding{unknown("Report this as a bug.", "The check saw nothing.")}
	}
	var details, fixes []string
	for _, f := range shown[:min(len(shown), maxFindings)] {
		details, fixes = append(details, f.detail), append(fixes, f.fix)
	}
	if more := len(shown) - maxFindings; more > 0 {
		details = append(details, fmt.Sprintf("And %d more.", more))
	}
	return Result{check, shown[0].verdict, secrets.Redact(strings.Join(details, " ")), secrets.Redact(strings.Join(distinct(fixes), " "))}
}
