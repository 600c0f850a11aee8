package pendingprompt

import (
	"context"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/format"
)

const (
	// debounceTime is how long action keys are ignored after the selected entry has changed, or
	// after a stray key. A key that comes sooner was probably meant for something else.
	debounceTime = 500 * time.Millisecond
	// keyRepeatDelay is longer than keyboards wait, by default, before a held key repeats.
	keyRepeatDelay = 750 * time.Millisecond
)

// These are the action keys, which make or undo a decision.
const (
	keyAllowSession = "s"
	keyAllowAlways  = "a"
	keyDeny         = "d"
	keyDismiss      = "x"
	keyUndo         = "u"
)

// adminAPI is the part of the admin API that the keys call.
type adminAPI interface {
	Decide(ctx context.Context, id string, decision api.Decision) (api.MadeRule, error)
	Dismiss(ctx context.Context, id string) error
	AddRule(ctx context.Context, spec api.RuleSpec) (api.MadeRule, error)
	RemoveRule(ctx context.Context, id string) (warning string, err error)
}

// A model is the state of the prompt.
type model struct {
	admin      adminAPI
	entries    []api.Pending
	cursor     int
	addedRules []api.Rule // the rules that can be undone, oldest first
	message    string     // the result of the last key

	// A single key can allow a host, so action keys are ignored until each of these times.
	entryNewUntil time.Time // The user may not have read the selected entry yet.
	typingUntil   time.Time // The key may be part of a word that was meant for a shell.
	repeatUntil   time.Time // The user may still be holding lastActionKey down.
	lastActionKey string
}

func (m *model) selected() (entry api.Pending, ok bool) {
	if m.cursor >= len(m.entries) {
		return api.Pending{}, false
	}
	return m.entries[m.cursor], true
}

// setEntries replaces the list. The cursor stays on its entry if that is still there.
func (m *model) setEntries(entries []api.Pending) {
	previous, _ := m.selected()
	cursor := slices.IndexFunc(entries, func(entry api.Pending) bool { return entry.ID == previous.ID })
	if cursor < 0 {
		cursor = m.cursor
	}
	m.entries = entries
	m.setCursor(cursor, previous)
}

// setCursor moves the cursor, and starts the debounce time if the user then sees something other than previous.
func (m *model) setCursor(cursor int, previous api.Pending) {
	m.cursor = max(0, min(cursor, len(m.entries)-1))
	current, _ := m.selected()
	if current.ID != previous.ID || !slices.Equal(current.Cautions, previous.Cautions) {
		m.entryNewUntil = time.Now().Add(debounceTime)
	}
}

// handleKey acts on the result of one read from the terminal. Pasted text arrives in one read, so it never matches a key.
func (m *model) handleKey(ctx context.Context, key string) (quit bool) {
	const ctrlC, ctrlD = "\x03", "\x04"
	entry, _ := m.selected()
	switch key {
	case "q", ctrlC, ctrlD:
		return true
	case "k", "\x1b[A", "\x1bOA":
		m.setCursor(m.cursor-1, entry)
	case "j", "\x1b[B", "\x1bOB":
		m.setCursor(m.cursor+1, entry)
	case keyAllowSession, keyAllowAlways, keyDeny, keyDismiss, keyUndo:
		if m.acceptActionKey(key) {
			m.act(ctx, key, entry)
		}
	default:
		m.typingUntil = time.Now().Add(debounceTime)
	}
	return false
}

// acceptActionKey reports whether the key should take effect. An ignored key extends the time in
// which keys are ignored, so that a key that is held down never counts.
func (m *model) acceptActionKey(key string) bool {
	now := time.Now()
	_, hasEntry := m.selected()
	switch {
	case now.Before(m.typingUntil): // The key may be the s of an ls.
		m.typingUntil = now.Add(debounceTime)
		m.message = "That key was ignored, since it came right after another."
	case key == m.lastActionKey && now.Before(m.repeatUntil):
		m.repeatUntil = now.Add(debounceTime)
		m.message = "That key was ignored, since it may have been held down."
	case key != keyUndo && !hasEntry:
	case key != keyUndo && now.Before(m.entryNewUntil):
		m.entryNewUntil = now.Add(debounceTime)
		m.message = "That key was ignored, since the entry had just changed."
	default:
		m.lastActionKey, m.repeatUntil = key, now.Add(keyRepeatDelay)
		return true
	}
	return false
}

func (m *model) act(ctx context.Context, key string, entry api.Pending) {
	var err error
	switch key {
	case keyAllowSession:
		m.message, err = m.decide(ctx, entry, api.Decision{Action: allowlist.Allow, Scope: api.ScopeSession})
	case keyAllowAlways:
		m.message, err = m.decide(ctx, entry, api.Decision{Action: allowlist.Allow, Scope: api.ScopeAlways})
	case keyDeny:
		m.message, err = m.decide(ctx, entry, api.Decision{Action: allowlist.Deny, Scope: api.ScopeSession})
	case keyDismiss:
		m.message = "Dismissed " + entry.Rule + "."
		err = m.admin.Dismiss(ctx, entry.ID)
	case keyUndo:
		m.message, err = m.undo(ctx)
	}
	if err != nil {
		m.message = "Nothing changed: " + err.Error() + "."
	}
}

func (m *model) decide(ctx context.Context, entry api.Pending, decision api.Decision) (message string, err error) {
	var added api.MadeRule
	if decision.Action == allowlist.Deny && entry.Kind == api.PendingPath { // A deny rule cannot have a path.
		added, err = m.admin.AddRule(ctx, api.RuleSpec{Rule: format.HostRule(entry), Decision: decision, Session: entry.Session})
	} else {
		added, err = m.admin.Decide(ctx, entry.ID, decision)
	}
	if err != nil {
		return "", err
	}
	if !added.Existed {
		m.addedRules = append(m.addedRules, added.Rule)
	}
	return withWarning("Made the rule: "+format.Rule(added.Rule)+".", added.Warning), nil
}

func (m *model) undo(ctx context.Context) (message string, err error) {
	if len(m.addedRules) == 0 {
		return "There is no rule to undo.", nil
	}
	last := m.addedRules[len(m.addedRules)-1]
	m.addedRules = m.addedRules[:len(m.addedRules)-1]
	warning, err := m.admin.RemoveRule(ctx, last.ID)
	if err != nil {
		return "", err
	}
	return withWarning("Removed the rule: "+format.Rule(last)+". The next request asks again.", warning), nil
}

func withWarning(message, warning string) string {
	if warning == "" {
		return message
	}
	return message + " Warning: " + warning + "."
}
