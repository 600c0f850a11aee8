package main

import (
	"context"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
)

// settleTime is how long keys decide nothing after the entry under the cursor has
// changed. A key that comes sooner was meant for what was there before.
const settleTime = 500 * time.Millisecond

// repeatDelay is longer than keyboards wait, by default, before a held key repeats.
const repeatDelay = 750 * time.Millisecond

// A decider is the part of the admin API that a desk needs.
type decider interface {
	Decide(ctx context.Context, id string, decision api.Decision) (api.MadeRule, error)
	Dismiss(ctx context.Context, id string) error
	AddRule(ctx context.Context, spec api.RuleSpec) (api.MadeRule, error)
	RemoveRule(ctx context.Context, id string) (warning string, err error)
}

// A desk is the state of pending --watch on a terminal.
type desk struct {
	serve   decider
	entries []api.Pending
	cursor  int
	settled time.Time  // from when keys decide
	typing  time.Time  // until when keys are taken for the rest of a word
	acted   string     // the last key that did something
	repeats time.Time  // until when that key is taken to be held down
	made    []api.Rule // by this desk, to be undone from the last
	message string
}

var decisionKeys = map[string]api.Decision{
	"s": {Action: allowlist.Allow, Scope: api.ScopeSession},
	"a": {Action: allowlist.Allow, Scope: api.ScopeAlways},
	"d": {Action: allowlist.Deny, Scope: api.ScopeSession},
}

func (d *desk) current() (_ api.Pending, ok bool) {
	if d.cursor >= len(d.entries) {
		return api.Pending{}, false
	}
	return d.entries[d.cursor], true
}

// show takes a new list. The cursor stays on its entry if that is still there.
func (d *desk) show(entries []api.Pending) {
	before, _ := d.current()
	cursor := slices.IndexFunc(entries, func(p api.Pending) bool { return p.ID == before.ID })
	if cursor < 0 {
		cursor = d.cursor
	}
	d.entries = entries
	d.moveTo(cursor, before)
}

func (d *desk) moveTo(cursor int, before api.Pending) {
	d.cursor = max(0, min(cursor, len(d.entries)-1))
	if now, _ := d.current(); now.ID != before.ID || !slices.Equal(now.Cautions, before.Cautions) {
		d.settled = time.Now().Add(settleTime)
	}
}

// press acts on what one read of the terminal gave. So pasted text is no key.
func (d *desk) press(ctx context.Context, key string) (quit bool) {
	const ctrlC, ctrlD = "\x03", "\x04"
	entry, ok := d.current()
	_, decides := decisionKeys[key]
	switch key {
	case "q", ctrlC, ctrlD:
		return true
	case "k", "\x1b[A", "\x1bOA":
		d.moveTo(d.cursor-1, entry)
	case "j", "\x1b[B", "\x1bOB":
		d.moveTo(d.cursor+1, entry)
	default:
		switch {
		case !decides && key != "x" && key != "u":
			d.typing = time.Now().Add(settleTime)
		case time.Now().Before(d.typing): // like the s of an ls that was meant for a shell
			d.typing = time.Now().Add(settleTime)
			d.message = "That key was ignored, since it came right after another."
		case key == d.acted && time.Now().Before(d.repeats):
			d.repeats = time.Now().Add(settleTime)
			d.message = "That key was ignored, since it may have been held down."
		case key == "u":
			d.acted, d.repeats = key, time.Now().Add(repeatDelay)
			d.report(d.undo(ctx))
		case !ok:
		case time.Now().Before(d.settled):
			d.settled = time.Now().Add(settleTime) // so a key that is held down never counts
			d.message = "That key was ignored, since the entry had just changed."
		default:
			d.acted, d.repeats = key, time.Now().Add(repeatDelay)
			d.report(d.decide(ctx, entry, key))
		}
	}
	return false
}

func (d *desk) report(message string, err error) {
	if d.message = message; err != nil {
		d.message = "Nothing changed: " + err.Error() + "."
	}
}

func (d *desk) decide(ctx context.Context, entry api.Pending, key string) (message string, err error) {
	var made api.MadeRule
	switch decision, decides := decisionKeys[key]; {
	case !decides:
		return "Dismissed " + entry.Rule + ".", d.serve.Dismiss(ctx, entry.ID)
	case decision.Action == allowlist.Deny && entry.Kind == api.PendingPath:
		made, err = d.serve.AddRule(ctx, api.RuleSpec{Rule: wholeHost(entry), Decision: decision, Session: entry.Session})
	default:
		made, err = d.serve.Decide(ctx, entry.ID, decision)
	}
	if err == nil && !made.Existed {
		d.made = append(d.made, made.Rule)
	}
	if message = "Made the rule: " + describeRule(made.Rule) + "."; made.Warning != "" {
		message += " Warning: " + made.Warning + "."
	}
	return message, err
}

// wholeHost returns the rule that denies an entry, since a deny has no method or path.
func wholeHost(entry api.Pending) string {
	rule, _ := allowlist.ParseRule(entry.Rule)
	return rule.HostWide().String()
}

func (d *desk) undo(ctx context.Context) (message string, err error) {
	if len(d.made) == 0 {
		return "There is no rule to undo.", nil
	}
	last := d.made[len(d.made)-1]
	d.made = d.made[:len(d.made)-1]
	warning, err := d.serve.RemoveRule(ctx, last.ID)
	if message = "Removed the rule: " + describeRule(last) + ". The next request asks again."; warning != "" {
		message += " Warning: " + warning + "."
	}
	return message, err
}
