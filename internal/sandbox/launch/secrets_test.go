//go:build unix

package launch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

const realSecret = "made-up-secret-of-no-known-shape"

// findCredential stands in for a serve that has realSecret as the credential named "search".
func findCredential(_ context.Context, text []byte) (string, error) {
	if bytes.Contains(text, []byte(realSecret)) {
		return "the credential search", nil
	}
	return "", nil
}

// wantFindings checks the places of the findings, and returns the findings.
func wantFindings(t *testing.T, l *launch.Launcher, want ...string) []launch.SecretFinding {
	t.Helper()
	findings := assert.Must(l.FindSecrets(t.Context(), findCredential))(t)
	var places []string
	for _, finding := range findings {
		places = append(places, finding.Place)
	}
	if diff := cmp.Diff(want, places); diff != "" {
		t.Errorf("places of the findings (-want +got):\n%s", diff)
	}
	return findings
}

func TestFindSecretsSearchesEverythingThatIsCopied(t *testing.T) {
	aws := testrepo.FakeAWSKey
	repository := testrepo.New(t, testrepo.Files{
		".gitignore": "*.local\nnode_modules\n", ".env": "A=1\nOPENAI_API_KEY=sk-proj-" + strings.Repeat("x", 48) + "\nID=" + aws(1),
		".env.example": aws(2), "test/key.pem": testrepo.FakePrivateKey(3), "link/.env": "-> /etc/hostname", "gone/.env": "",
	})
	repository.Git("submodule", "add", testrepo.New(t, testrepo.Files{".npmrc": "npm_" + testrepo.RandomText(4, 36)}).Dir, "module")
	repository.Write(testrepo.Files{
		"api/.env.production": aws(5), ".env.local": aws(6), "keys.local/a": "\n" + aws(7), "tls.local": testrepo.FakePrivateKey(8), "node_modules/a/key": aws(9),
	}).Remove("gone")
	l := &launch.Launcher{
		Plan:      sandbox.Plan{Repositories: []repo.Source{{Name: "shop", Dir: repository.Dir, Extra: []string{"keys.local", "node_modules", "absent"}}}},
		Variables: map[string]string{"AWS_SECRET_ACCESS_KEY": testrepo.RandomText(10, 40), "DATABASE_URL": "postgres://app:" + testrepo.RandomText(11, 20) + "@db.shop.net/app"},
		Notes:     map[string]notes.File{".claude/CLAUDE.md": {Content: []byte(aws(12))}},
		Recipe: launch.Recipe{ServicesFrom: repository.Dir, Services: compose.Model{Services: []compose.Service{{
			Name: "db", Env: map[string]string{"POSTGRES_PASSWORD": "example", "STRIPE": "sk_live_" + testrepo.RandomText(13, 24)},
			Copies: []compose.Copy{{Source: "tls.local", Target: "/tls"}, {Source: "test", Target: "/test"}},
		}}}},
	}
	outsideRepository := []string{"--env AWS_SECRET_ACCESS_KEY", "the note ~/.claude/CLAUDE.md:1", "the service db's STRIPE"}
	findings := wantFindings(t, l, append(outsideRepository, ".env:3", "api/.env.production:1", "--copy keys.local/a:2", "module/.npmrc:1", "the service db's tls.local:1")...)
	assert.Contains(t, fmt.Sprint(findings), ".env:3 holds what looks like an AWS access token (AKIA…)")

	l.Resumed = true
	wantFindings(t, l, append(outsideRepository, "--copy keys.local/a:2", "the service db's tls.local:1")...)
	for _, finding := range findings {
		l.Recipe.Accepted = append(l.Recipe.Accepted, finding.Digest)
	}
	wantFindings(t, l)
	l.Variables["AWS_SECRET_ACCESS_KEY"] = testrepo.RandomText(14, 40)
	wantFindings(t, l, outsideRepository[0])
}

func TestFindSecretsSearchesFetchedBranchInsteadOfWorkTree(t *testing.T) {
	repository := testrepo.New(t, testrepo.Files{"web/.env": testrepo.FakeAWSKey(1)})
	repository.Write(testrepo.Files{".env": testrepo.FakeAWSKey(2), "web/.env": ""})
	wantFindings(t, &launch.Launcher{Plan: sandbox.Plan{Repositories: []repo.Source{{Dir: repository.Dir, Fix: &repo.Fix{Head: repository.Head()}}}}}, "web/.env:1")
}

func TestFindSecretsFailsOnRealCredential(t *testing.T) {
	repository := testrepo.New(t, testrepo.Files{".gitignore": "*.local\n", ".env": "KEY=" + realSecret})
	repository.Write(testrepo.Files{"a.local": strings.Repeat("\n", 512<<10-9) + realSecret})
	for place, l := range map[string]*launch.Launcher{
		"--env A":        {Variables: map[string]string{"A": realSecret}},
		".env":           {Plan: sandbox.Plan{Repositories: []repo.Source{{Dir: repository.Dir}}}},
		"--copy a.local": {Resumed: true, Plan: sandbox.Plan{Repositories: []repo.Source{{Dir: repository.Dir, Extra: []string{"a.local"}}}}},
	} {
		_, err := l.FindSecrets(t.Context(), findCredential)
		assert.ErrorContains(t, err, place+" holds the credential search")
	}
}

func TestPlanHasDigestsOfAcceptedSecrets(t *testing.T) {
	secret, store := testrepo.RandomText(1, 40), "\x00"+testrepo.RandomText(2, 400)
	repository := testrepo.New(t, testrepo.Files{".gitignore": "*.p12\n"})
	repository.Write(testrepo.Files{"my-key-store.p12": store})
	l := &launch.Launcher{
		Plan:      sandbox.Plan{Repositories: []repo.Source{{Dir: repository.Dir, Extra: []string{"my-key-store.p12"}}}},
		Variables: map[string]string{"AWS_SECRET_ACCESS_KEY": secret},
	}
	for _, finding := range wantFindings(t, l, "--env AWS_SECRET_ACCESS_KEY", "--copy my-key-store.p12") {
		l.Recipe.Accepted = append(l.Recipe.Accepted, finding.Digest)
	}
	l.Plan.Recipe = assert.Must(json.Marshal(l.Recipe))(t)
	got := assert.Must(l.Plan.AcceptedSecrets())(t).Redact(secret + " my-key-store.p12 " + store)
	if got != "[redacted] my-key-store.p12 \x00[redacted]" || bytes.Contains(l.Plan.Recipe, []byte(secret[:8])) {
		t.Errorf("got %q from %s", got, l.Plan.Recipe)
	}
}
