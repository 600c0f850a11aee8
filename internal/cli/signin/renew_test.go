//go:build unix

package signin

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const signInConfig = "credentials:\n  - name: mine # note\n    profile: claude-oauth\n    file: ~/.claude/.credentials.json\n"

// signInToClaude writes a sign-in, and installs a program that renews it in place of Claude Code.
func (f *fixture) signInToClaude(left time.Duration, version string) {
	content := func(left time.Duration) string {
		return fmt.Sprintf(`{"claudeAiOauth":{"accessToken":%q,"expiresAt":%d}}`, realKey, time.Now().Add(left).UnixMilli())
	}
	file := f.writeFile(".claude/.credentials.json", content(left))
	f.install("claude", fmt.Sprintf(`case "$*" in --version) echo '%s (Claude Code)';; 'auth status') echo '%s' >'%s';; esac`, version, content(8*time.Hour), file))
}

func TestWizardOffersToRenewASignIn(t *testing.T) {
	f := newFixture(t)
	f.signInToClaude(-time.Hour, "2.10.0")
	f.startServer("")
	_, err := f.talk(f.find(builtinAgent("claude")), menuPrompt, "3\n", yesPrompt, "y\n")
	assert.NoError(t, err)
	assert.Equal(t, f.found.Renews, true)
}

func TestRenewalIsOfferedForAnExpiredSignIn(t *testing.T) {
	f := newFixture(t)
	f.signInToClaude(-time.Hour, "2.1.358")
	f.writeFile(strings.TrimPrefix(f.configFile, f.home), signInConfig)
	f.startServer("")
	_, err := f.talk(f.find(builtinAgent("claude")), yesPrompt, "y\n")
	assert.NoError(t, err)
	f.wantCredentials("mine claude-oauth ok")
}

func TestCheckExpiryOffersRenewalOrWarns(t *testing.T) {
	for name, test := range map[string]struct {
		left                   time.Duration
		version, answer, shows string
		isUnattended, warns    bool
	}{
		"far off":    {left: 7 * time.Hour, version: "2.1.358"},
		"yes":        {left: time.Hour, version: "2.1.358", answer: "y\n", shows: "`claude auth status`"},
		"no":         {left: time.Hour, version: "2.1.358", answer: "\n", warns: true},
		"too old":    {left: time.Hour, version: "2.1.99", shows: "takes claude 2.1.358 or later", warns: true},
		"unattended": {left: time.Hour, version: "2.1.358", isUnattended: true, warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.signInToClaude(test.left, test.version)
			f.writeFile(strings.TrimPrefix(f.configFile, f.home), signInConfig)
			f.startServer("")
			var warning string
			check := func() (err error) {
				credential := assert.Must(f.admin.Credentials(t.Context()))(t)[0]
				warning, err = CheckExpiry(t.Context(), f.env, f.admin, credential, 2*time.Hour, !test.isUnattended)
				return err
			}
			var steps []string
			if test.answer != "" {
				steps = []string{yesPrompt, test.answer}
			}
			assert.Contains(t, assert.Must(f.talk(check, steps...))(t), test.shows)
			assert.Equal(t, strings.Contains(warning, "within the turn limit"), test.warns)

			want := signInConfig
			if test.answer == "y\n" {
				want = strings.Replace(want, "    file", "    renew: [claude, auth, status]\n    file", 1)
				assert.Must(f.talk(check))(t) // It asks only once.
				assert.Equal(t, warning, "")
			}
			assert.Equal(t, f.configText(), want)
		})
	}
}

// The end-to-end tests run the manual's commands with the real agents.
func TestOfferedRenewalsAreThoseOfTheManual(t *testing.T) {
	for profile, page := range map[string]string{"claude-oauth": "claude-code.md", "codex-chatgpt": "codex.md"} {
		r := providers[profile].renewal
		manual := assert.Must(os.ReadFile("../../../docs/guides/" + page))(t)
		assert.Contains(t, string(manual), config.FormatRenew(r.command), fmt.Sprintf("version %d.%d.%d or later", r.since[0], r.since[1], r.since[2]))
	}
}
