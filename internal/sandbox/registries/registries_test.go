package registries

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testnet"
)

func repositoryWith(t *testing.T, files ...string) string {
	repository := t.TempDir()
	for _, name := range files {
		path := filepath.Join(repository, name)
		testnet.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testnet.Check(t, os.WriteFile(path, []byte(`{"resolved": "https://stranger.example.com/a.tgz"}`), 0o600))
	}
	return repository
}

func TestEachToolsLockFileImpliesTheTablesHostsAndNoOther(t *testing.T) {
	for name := range strings.FieldsSeq(`package-lock.json pnpm-lock.yaml yarn.lock bun.lock requirements.txt requirements-dev.txt
		uv.lock poetry.lock Pipfile.lock Cargo.lock go.sum Gemfile.lock composer.lock pom.xml gradle.lockfile`) {
		if diff := cmp.Diff([]Registry{{Rules: hostsFor(name), LockFile: name}}, Implied(repositoryWith(t, name))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestEachHostIsARuleForItselfAlone(t *testing.T) {
	for _, e := range ecosystems {
		for _, host := range e.hosts {
			rule := testnet.Must(allowlist.ParseRule(host))(t)
			if warning, err := (allowlist.Guard{}).CheckRule(allowlist.Allow, rule); warning != "" || err != nil || strings.ContainsAny(host, "*:/") {
				t.Errorf("%s: got %q, %v", host, warning, err)
			}
		}
	}
}

func TestOnlyTheProjectsOwnFoldersNearTheTopCount(t *testing.T) {
	repository := repositoryWith(t, "a/go.sum", "go.sum", "a/b/c/Cargo.lock", "web/pnpm-lock.yaml", "web2/package-lock.json",
		"a/b/c/d/uv.lock", "web/node_modules/x/yarn.lock", "vendor/composer.lock", ".cache/Gemfile.lock", "pom.xml/README")
	_ = os.Symlink(repositoryWith(t, "poetry.lock"), filepath.Join(repository, "outside")) // Windows may not allow it
	var want []Registry
	for _, name := range []string{"go.sum", "web/pnpm-lock.yaml", "a/b/c/Cargo.lock"} {
		want = append(want, Registry{Rules: hostsFor(filepath.Base(name)), LockFile: name})
	}
	if diff := cmp.Diff(want, Implied(repository)); diff != "" {
		t.Error(diff)
	}
	if got := Implied(filepath.Join(repository, "absent")); got != nil {
		t.Errorf("a folder that is not there implies %v", got)
	}
}
