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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

const realSecret = "made-up-secret-of-no-known-shape"

func credentialIn(_ context.Context, text []byte) (string, error) {
	return map[bool]string{true: "the credential search"}[bytes.Contains(text, []byte(realSecret))], nil
}

func wantSuspects(t *testing.T, s *launch.Sandbox, want ...string) []launch.Suspect {
	t.Helper()
	suspects := testnet.Must(s.FindSuspects(t.Context(), credentialIn))(t)
	var places []string
	for _, suspect := range suspects {
		places = append(places, suspect.Place)
	}
	if diff := cmp.Diff(want, places); diff != "" {
		t.Errorf("the suspects (-want +got):\n%s", diff)
	}
	return suspects
}

func TestWhatMayBeAKeyIsFoundBeforeItIsCopied(t *testing.T) {
	aws := testnet.MadeUpAWSKey
	user := testrepo.New(t, testrepo.Files{
		".gitignore": "*.local\nnode_modules\n", ".env": "A=1\nOPENAI_API_KEY=sk-proj-" + strings.Repeat("x", 48) + "\nID=" + aws(1),
		".env.example": aws(2), "test/key.pem": testnet.MadeUpPrivateKey(3), "link/.env": "-> /etc/hostname", "gone/.env": "",
	})
	user.Git("submodule", "add", testrepo.New(t, testrepo.Files{".npmrc": "npm_" + testnet.RandomText(4, 36)}).Dir, "module")
	user.Write(testrepo.Files{
		"api/.env.production": aws(5), ".env.local": aws(6), "keys.local/a": "\n" + aws(7), "tls.local": testnet.MadeUpPrivateKey(8), "node_modules/a/key": aws(9),
	}).Remove("gone")
	s := &launch.Sandbox{
		Plan:      sandbox.Plan{Repositories: []repo.Source{{Name: "shop", Dir: user.Dir, Extra: []string{"keys.local", "node_modules", "absent"}}}},
		Variables: map[string]string{"AWS_SECRET_ACCESS_KEY": testnet.RandomText(10, 40), "DATABASE_URL": "postgres://app:" + testnet.RandomText(11, 20) + "@db.shop.net/app"},
		Notes:     map[string]notes.File{".claude/CLAUDE.md": {Content: []byte(aws(12))}},
		Recipe: launch.Recipe{ServicesFrom: user.Dir, Services: compose.Model{Services: []compose.Service{{
			Name: "db", Env: map[string]string{"POSTGRES_PASSWORD": "example", "STRIPE": "sk_live_" + testnet.RandomText(13, 24)},
			Copies: []compose.Copy{{Source: "tls.local", Target: "/tls"}, {Source: "test", Target: "/test"}},
		}}}},
	}
	given := []string{"--env AWS_SECRET_ACCESS_KEY", "the note ~/.claude/CLAUDE.md:1", "the service db's STRIPE"}
	suspects := wantSuspects(t, s, append(given, ".env:3", "api/.env.production:1", "--copy keys.local/a:2", "module/.npmrc:1", "the service db's tls.local:1")...)
	testnet.WantText(t, fmt.Sprint(suspects), ".env:3 holds what looks like an AWS access token (AKIA…)")

	s.Resumed = true
	wantSuspects(t, s, append(given, "--copy keys.local/a:2", "the service db's tls.local:1")...)
	for _, suspect := range suspects {
		s.Recipe.Accepted = append(s.Recipe.Accepted, suspect.Digest)
	}
	wantSuspects(t, s)
	s.Variables["AWS_SECRET_ACCESS_KEY"] = testnet.RandomText(14, 40)
	wantSuspects(t, s, given[0])
}

func TestAFetchedBranchIsSearchedInPlaceOfTheWorkTree(t *testing.T) {
	user := testrepo.New(t, testrepo.Files{"web/.env": testnet.MadeUpAWSKey(1)})
	user.Write(testrepo.Files{".env": testnet.MadeUpAWSKey(2), "web/.env": ""})
	wantSuspects(t, &launch.Sandbox{Plan: sandbox.Plan{Repositories: []repo.Source{{Dir: user.Dir, Fix: &repo.Fix{Head: user.Head()}}}}}, "web/.env:1")
}

func TestNoYesLetsARealCredentialIn(t *testing.T) {
	user := testrepo.New(t, testrepo.Files{".gitignore": "*.local\n", ".env": "KEY=" + realSecret})
	user.Write(testrepo.Files{"a.local": strings.Repeat("\n", 512<<10-9) + realSecret})
	for place, s := range map[string]*launch.Sandbox{
		"--env A":        {Variables: map[string]string{"A": realSecret}},
		".env":           {Plan: sandbox.Plan{Repositories: []repo.Source{{Dir: user.Dir}}}},
		"--copy a.local": {Resumed: true, Plan: sandbox.Plan{Repositories: []repo.Source{{Dir: user.Dir, Extra: []string{"a.local"}}}}},
	} {
		_, err := s.FindSuspects(t.Context(), credentialIn)
		testnet.WantError(t, err, place+" holds the credential search")
	}
}

func TestThePlanKnowsWhatWasLetIn(t *testing.T) {
	secret, store := testnet.RandomText(1, 40), "\x00"+testnet.RandomText(2, 400)
	user := testrepo.New(t, testrepo.Files{".gitignore": "*.p12\n"})
	user.Write(testrepo.Files{"my-key-store.p12": store})
	s := &launch.Sandbox{
		Plan:      sandbox.Plan{Repositories: []repo.Source{{Dir: user.Dir, Extra: []string{"my-key-store.p12"}}}},
		Variables: map[string]string{"AWS_SECRET_ACCESS_KEY": secret},
	}
	for _, suspect := range wantSuspects(t, s, "--env AWS_SECRET_ACCESS_KEY", "--copy my-key-store.p12") {
		s.Recipe.Accepted = append(s.Recipe.Accepted, suspect.Digest)
	}
	s.Plan.Recipe = testnet.Must(json.Marshal(s.Recipe))(t)
	got := testnet.Must(s.Plan.AcceptedSecrets())(t).Redact(secret + " my-key-store.p12 " + store)
	if got != "[redacted] my-key-store.p12 \x00[redacted]" || bytes.Contains(s.Plan.Recipe, []byte(secret[:8])) {
		t.Errorf("got %q from %s", got, s.Plan.Recipe)
	}
}
