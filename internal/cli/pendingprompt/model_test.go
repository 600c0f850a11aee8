package pendingprompt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A fakeAdminAPI records the calls that it gets. It gives each new rule the id of its entry.
type fakeAdminAPI struct {
	calls []string
	err   error
}

func (f *fakeAdminAPI) record(format string, args ...any) error {
	f.calls = append(f.calls, fmt.Sprintf(format, args...))
	return f.err
}

func (f *fakeAdminAPI) Decide(_ context.Context, id string, d api.Decision) (api.MadeRule, error) {
	return api.MadeRule{Rule: api.Rule{ID: id}, Warning: "mind " + id}, f.record("%s %s %s", d.Action, d.Scope, id)
}

func (f *fakeAdminAPI) AddRule(_ context.Context, spec api.RuleSpec) (api.MadeRule, error) {
	return api.MadeRule{Existed: true}, f.record("%s %s %s in %s", spec.Action, spec.Scope, spec.Rule, spec.Session)
}

func (f *fakeAdminAPI) Dismiss(_ context.Context, id string) error { return f.record("dismiss %s", id) }

func (f *fakeAdminAPI) RemoveRule(_ context.Context, id string) (string, error) {
	return "", f.record("remove %s", id)
}

// newEntries returns an entry for each rule, with the rule as its id. A final ! gives the entry a caution.
func newEntries(rules ...string) (entries []api.Pending) {
	for _, rule := range rules {
		rule, hasCaution := strings.CutSuffix(rule, "!")
		p := api.Pending{ID: rule, Rule: rule, Session: "s_1", SessionName: "build", Kind: api.PendingHost, Count: 1}
		if strings.Contains(rule, "/") {
			p.Kind = api.PendingPath
		}
		if hasCaution {
			p.Cautions = []api.Caution{{Text: "Odd \x1b[2J"}}
		}
		entries = append(entries, p)
	}
	return entries
}

func TestKeysDecideOnlyWhenDeliberate(t *testing.T) {
	// Each step is a key, a pause, or a new list of entries, which starts with =.
	for steps, want := range map[string]string{
		"=a,b 500ms s":                        "allow session a",
		"=a,b 500ms a":                        "allow always a",
		"=a,b 500ms d":                        "deny session a",
		"=a,b 500ms x":                        "dismiss a",
		"=a.test:8443/x 500ms d u":            "deny session a.test:8443 in s_1", // The rule already existed, so u does not remove it.
		"=a,b j j 500ms s":                    "allow session b",
		"=a,b \x1b[B \x1b[A k 500ms s":        "allow session a",
		"=a 500ms s =b 500ms a = u 1s u 1s u": "allow session a; allow always b; remove b; remove a",
		"= 500ms s x j":                       "",
		"=a 500ms S ss \x1b[200~s\x1b[201~":   "",

		"=a 1s l 100ms s":         "",
		"=a 1s c 400ms a 400ms s": "",
		"=a 1s d 1s p 100ms u":    "deny session a",
		"=a 1s l 100ms s 500ms s": "allow session a",

		"=a,b 1s s =b 660ms s 30ms s":      "allow session a",
		"=a 1s s =b 1s a u 660ms u 30ms u": "allow session a; allow always b; remove b",

		"=a 499ms s":                           "",
		"=a 499ms x":                           "",
		"=a,b 1s j 499ms s":                    "",
		"=a,b 1s =b 499ms s":                   "",
		"=a 1s =a! 499ms s":                    "",
		"=a 400ms s 400ms s 400ms s":           "",
		"=a 400ms s 500ms s":                   "allow session a",
		"=a 1s =a,b s":                         "allow session a",
		"=a,b,c j 1s =b,c s":                   "allow session b",
		"=a,b,c j 1s s =a,c s 500ms d =a 1s a": "allow session b; deny session c; allow always a",
	} {
		synctest.Test(t, func(t *testing.T) {
			admin := &fakeAdminAPI{}
			m := model{admin: admin}
			for step := range strings.SplitSeq(steps, " ") {
				if pause, err := time.ParseDuration(step); err == nil {
					time.Sleep(pause)
				} else if list, ok := strings.CutPrefix(step, "="); ok {
					m.setEntries(newEntries(strings.Fields(strings.ReplaceAll(list, ",", " "))...))
				} else if m.handleKey(t.Context(), step) {
					t.Errorf("%q: quit at %q", steps, step)
				}
			}
			if got := strings.Join(admin.calls, "; "); got != want {
				t.Errorf("%q: got %q, want %q", steps, got, want)
			}
		})
	}
}

func TestViewShowsResultOfKey(t *testing.T) {
	admin := &fakeAdminAPI{err: errors.New("it is gone")}
	m := model{admin: admin, entries: newEntries("a")}
	pressAndWant := func(key, phrase string) {
		t.Helper()
		m.handleKey(t.Context(), key)
		assert.Contains(t, strings.Join(m.view(console.Styler{}, 80, 24), "\n"), phrase)
	}
	pressAndWant("s", "Nothing changed: it is gone.")
	pressAndWant("u", "There is no rule to undo.")
	admin.err = nil
	pressAndWant("s", "Warning: mind a.")
}

func TestViewFitsTerminal(t *testing.T) {
	long := "GET a.test/" + strings.Repeat("x", 500) + "*"
	rules := []string{"a-long-name.with.many.labels.in.it.below.the.real.owner.test"}
	for i := range 50 {
		rules = append(rules, fmt.Sprintf("host%d.test", i))
	}
	m := model{entries: newEntries(append(rules, long+"!")...)}
	for _, m.cursor = range []int{0, 30, 51} {
		for _, width := range []int{1, 3, 20, 55, 80, 160} {
			for _, height := range []int{1, 7, 24} {
				lines := m.view(console.Styler{}, width, height)
				if len(lines) > height || slices.ContainsFunc(lines, func(line string) bool { return len(line) > width }) {
					t.Errorf("at %dx%d got %q", width, height, lines)
				}
			}
		}
	}

	m.cursor = 0
	assert.Contains(t, strings.Join(m.view(console.Styler{}, 80, 24), "\n"), "(1 of 52)", ">   a-long-name.w...", "real.owner.test  build", "Rule: "+rules[0])
	m.cursor = 51
	assert.Contains(t, strings.Join(m.view(console.Styler{}, 80, 24), ""), "> ! GET a.test/", long, "Deny all of a.test")
	assert.Contains(t, strings.Join(m.view(console.Styler{}, 80, 5), ""), `! Odd \x1b[2J`, "Rule: GET a.test/")
}
