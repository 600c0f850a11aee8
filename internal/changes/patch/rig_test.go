//go:build unix

package patch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/files/tempdir"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

type (
	checkout = testrepo.Checkout
	files    = testrepo.Files
)

const (
	realSecret = "made-up-secret-of-no-known-shape"
	newBranch  = "sandstile/work"
)

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(File{}, "Version", "was", "now")); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// A project is the user's checkout, with a remote that has its first commit.
type project struct {
	checkout
	remote checkout
	source repo.Source
}

func newProject(t testing.TB, content files) *project {
	t.Helper()
	host := testrepo.New(t, content)
	host.Git("clone", "--quiet", "--bare", "--template=", ".", "../remote")
	for _, args := range []string{"remote add --fetch origin ../remote", "config user.name User", "config user.email user@example.com"} {
		host.Git(strings.Fields(args)...)
	}
	return &project{host, host.At("../remote"), repo.Source{Name: "project", Dir: host.Dir}}
}

// elsewhere commits to a branch of the remote, which starts at main if it is new.
func (p *project) elsewhere(branch string, content files) (commit string) {
	p.T.Helper()
	other := p.pushed("main")
	_, _ = other.Try("", "checkout", branch)
	commit = other.Commit(content)
	other.Git("push", "origin", "HEAD:refs/heads/"+branch)
	return commit
}

// pushed returns a new checkout of a branch of the remote.
func (p *project) pushed(branch string) checkout {
	p.T.Helper()
	clone := testrepo.Folder(p.T)
	clone.Git("clone", "--template=", "--branch="+branch, p.remote.Dir, ".")
	return clone
}

func (p *project) fix(branch string) *project {
	p.source.Fix = testnet.Must(task.FetchBranch(p.T.Context(), p.Dir, branch))(p.T)
	return p
}

// A sandbox is a real copy of some projects. Its checkout is that of the first.
type sandbox struct {
	checkout
	sources []repo.Source
	layout  repo.Layout
}

func (p *project) sandbox(others ...*project) sandbox {
	t, folder := p.T, p.T.TempDir()
	t.Helper()
	s := sandbox{sources: []repo.Source{p.source}, layout: repo.Layout{Repos: filepath.Join(folder, "repos"), Start: filepath.Join(folder, "start")}}
	for _, other := range others {
		s.sources = append(s.sources, other.source)
	}
	var sent bytes.Buffer
	testnet.Check(t, repo.Send(t.Context(), &sent, s.sources, nil))
	testnet.Check(t, repo.Plant(t.Context(), &sent, s.layout))
	s.checkout = checkout{T: t, Dir: filepath.Join(s.layout.Repos, p.source.Name)}
	return s
}

func (s sandbox) write(content files) sandbox {
	s.Write(content)
	return s
}

func (s sandbox) try(request Request) (*Proposal, error) {
	var changes bytes.Buffer
	testnet.Check(s.T, repo.Collect(s.T.Context(), &changes, s.layout))
	return prepare(s.T, s.sources, &changes, request)
}

func (s sandbox) propose(action Action) proposal {
	s.T.Helper()
	return proposal{s.T, testnet.Must(s.try(Request{Action: action}))(s.T)}
}

// forge proposes what a sandbox that had taken its helper over could send.
func (p *project) forge(action Action, patch string, parents ...string) proposal {
	p.T.Helper()
	header := fmt.Sprintf(`{"name":"project","branch":"refs/heads/main","base":%q,"parents":%s,"size":%d}`, p.Head(), testnet.Must(json.Marshal(parents))(p.T), len(patch))
	changes := strings.NewReader("sandstile changes 1\n" + header + "\n" + patch + "end\n")
	return proposal{p.T, testnet.Must(prepare(p.T, []repo.Source{p.source}, changes, Request{Action: action}))(p.T)}
}

func prepare(t testing.TB, sources []repo.Source, changes io.Reader, request Request) (*Proposal, error) {
	secrets := func(_ context.Context, text []byte) (string, error) {
		if len(text) > maxSearch {
			t.Errorf("%d bytes are searched at once", len(text))
		}
		return map[bool]string{true: "the credential search"}[bytes.Contains(text, []byte(realSecret))], nil
	}
	p, err := Prepare(t.Context(), Work{ID: "s_1", Session: "work", Sources: sources, Changes: changes, Secrets: secrets, Scratch: tempdir.Root(t.TempDir())}, request)
	if err == nil {
		t.Cleanup(p.Close)
	}
	return p, err
}

type proposal struct {
	t testing.TB
	*Proposal
}

var acceptingAll = FullConsent()

// try opens no pull request, so that no gh of the machine's is run.
func (p proposal) try(consent Consent) (said string, _ error) {
	consent.PullRequest = NoPullRequest
	outcomes, err := p.Carry(p.t.Context(), consent)
	return fmt.Sprint(outcomes), err
}

func (p proposal) carry(consent Consent, phrases ...string) {
	p.t.Helper()
	said, err := p.try(consent)
	if err != nil {
		p.t.Fatalf("%v: %+v", err, p.Reports())
	}
	testnet.WantText(p.t, said, phrases...)
}

// wantRefused takes phrases like "name: why".
func (p proposal) wantRefused(phrases ...string) {
	p.t.Helper()
	var refused []Finding
	for _, r := range p.Reports() {
		refused = append(refused, r.Refused...)
	}
	testnet.WantText(p.t, fmt.Sprint(refused), phrases...)
	_, err := p.try(acceptingAll)
	testnet.WantError(p.t, err, ErrRefused.Error())
}

func pathsOf(findings []Finding) (paths []string) {
	for _, f := range findings {
		paths = append(paths, f.Path)
	}
	return paths
}
