//go:build unix

// The tests of this package also cover the packages below it. Each takes a real repository through a
// sandbox, or forges the archive that a compromised sandbox could send.

package patch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/changes/volume"
	"github.com/sandstile/sandstile/internal/files/tempdir"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

type (
	checkout = testrepo.Checkout
	files    = testrepo.Files
)

const (
	// realSecret is the value that findTestCredential treats as a real credential.
	realSecret = "made-up-secret-of-no-known-shape"
	// newBranch is the default branch for a push of the session named "work".
	newBranch = "sandstile/work"
	tenLines  = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n"
)

// withLines returns tenLines with replacements, which are pairs of an old and a new text.
func withLines(replacements ...string) string {
	return strings.NewReplacer(replacements...).Replace(tenLines)
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(diffview.File{}), cmpopts.IgnoreFields(diffview.File{}, "Version")); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func findingPaths(findings []Finding) (paths []string) {
	for _, f := range findings {
		paths = append(paths, f.Path)
	}
	return paths
}

// A project is the user's checkout, with a remote named origin that has its first commit.
type project struct {
	checkout
	remote checkout
	source repo.Source
}

func newProject(t testing.TB, content files) *project {
	t.Helper()
	host := testrepo.New(t, content)
	host.Git("clone", "--quiet", "--bare", "--template=", ".", "../remote")
	// Writing these two files has the same effect as git remote add --fetch and git config, with far fewer processes.
	config := assert.Must(os.ReadFile(host.Subfolder(".git/config").Dir))(t)
	host.Subfolder(".git").Write(files{
		"config": string(config) + "[user]\nname = User\nemail = user@example.com\n" +
			"[remote \"origin\"]\nurl = ../remote\nfetch = +refs/heads/*:refs/remotes/origin/*\n",
		"refs/remotes/origin/main": host.Head() + "\n",
	})
	return &project{host, host.Subfolder("../remote"), repo.Source{Name: "project", Dir: host.Dir}}
}

// commitOnRemote adds a commit to a branch of the remote, as another person would. A new branch starts at main.
func (p *project) commitOnRemote(branch string, content files) (commit string) {
	p.T.Helper()
	other := p.cloneRemote("main")
	_, _ = other.TryGit("", "checkout", branch) // This fails for a new branch.
	commit = other.Commit(content)
	other.Git("push", "origin", "HEAD:refs/heads/"+branch)
	return commit
}

// cloneRemote returns a new checkout of a branch of the remote.
func (p *project) cloneRemote(branch string) checkout {
	p.T.Helper()
	clone := testrepo.NewFolder(p.T)
	clone.Git("clone", "--template=", "--branch="+branch, p.remote.Dir, ".")
	return clone
}

// withFix makes the project's sandboxes work on a branch of the remote, as --fix does.
func (p *project) withFix(branch string) *project {
	p.source.Fix = assert.Must(task.FetchBranch(p.T.Context(), p.Dir, branch))(p.T)
	return p
}

// A sandbox is a real copy of some projects. Its checkout is the copy of the first.
type sandbox struct {
	checkout
	sources []repo.Source
	layout  volume.Layout
}

// sandbox copies p and the other projects into a new sandbox.
func (p *project) sandbox(others ...*project) sandbox {
	p.T.Helper()
	sources := []repo.Source{p.source}
	for _, other := range others {
		sources = append(sources, other.source)
	}
	return startSandbox(p.T, sources, nil)
}

// startSandbox copies sources into new volumes. If saved is not nil, it resumes from that archive.
func startSandbox(t testing.TB, sources []repo.Source, saved io.Reader) sandbox {
	t.Helper()
	dir := t.TempDir()
	layout := volume.Layout{Repos: filepath.Join(dir, "repos"), Start: filepath.Join(dir, "start")}
	var sent bytes.Buffer
	assert.NoError(t, repo.Send(t.Context(), &sent, sources, saved))
	assert.NoError(t, repo.Receive(t.Context(), &sent, layout))
	return sandbox{checkout{T: t, Dir: filepath.Join(layout.Repos, sources[0].Name)}, sources, layout}
}

func (s sandbox) write(content files) sandbox {
	s.Write(content)
	return s
}

// commitOnBranch commits content and all other changes in the work tree to a new branch, and then switches back to main.
func (s sandbox) commitOnBranch(name string, content files) sandbox {
	s.Git("switch", "--create", name)
	s.Commit(content)
	s.Git("switch", "main")
	return s
}

// collect returns the sandbox's work as it is now. A test that prepares the same work several times collects it only once.
func (s sandbox) collect() storedWork {
	s.T.Helper()
	var archive strings.Builder
	assert.NoError(s.T, collect.Run(s.T.Context(), &archive, s.layout))
	return storedWork{t: s.T, sources: s.sources, archive: archive.String()}
}

func (s sandbox) prepare(request Request) (*Proposal, error) { return s.collect().prepare(request) }

func (s sandbox) propose(action Action) proposal {
	s.T.Helper()
	return s.collect().propose(action)
}

// storedWork is an archive of a sandbox's work, as the host would have it.
type storedWork struct {
	t        testing.TB
	sources  []repo.Source
	archive  string
	accepted *secrets.Set
}

// forge returns an archive with an arbitrary patch, as a sandbox that had compromised its helper container could send.
func (p *project) forge(patch string, parents ...string) storedWork {
	p.T.Helper()
	header := fmt.Sprintf(`{"name":"project","branch":"refs/heads/main","base":%q,"parents":%s,"size":%d}`,
		p.Head(), assert.Must(json.Marshal(parents))(p.T), len(patch))
	return storedWork{t: p.T, sources: []repo.Source{p.source}, archive: "sandstile changes 1\n" + header + "\n" + patch + "end\n"}
}

// withAccepted returns the work of a sandbox into which the user has let the given secrets.
func (w storedWork) withAccepted(values ...string) storedWork {
	var digests []secrets.Digest
	for _, value := range values {
		digests = append(digests, assert.Must(secrets.DigestOfFile(strings.NewReader(value)))(w.t))
	}
	w.accepted = secrets.NewSet(digests)
	return w
}

func (w storedWork) findTestCredential(_ context.Context, text []byte) (string, error) {
	if len(text) > secrets.MaxCredentialText {
		w.t.Errorf("%d bytes are searched at once", len(text))
	}
	if bytes.Contains(text, []byte(realSecret)) {
		return "the credential search", nil
	}
	return "", nil
}

func (w storedWork) prepare(request Request) (*Proposal, error) {
	work := Work{
		SessionID: "s_1", SessionName: "work", Sources: w.sources, Changes: strings.NewReader(w.archive),
		FindCredential: w.findTestCredential, Accepted: w.accepted, Scratch: tempdir.Root(w.t.TempDir()),
	}
	p, err := Prepare(w.t.Context(), work, request)
	if err == nil {
		w.t.Cleanup(p.Close)
	}
	return p, err
}

func (w storedWork) mustPrepare(request Request) proposal {
	w.t.Helper()
	return proposal{w.t, assert.Must(w.prepare(request))(w.t)}
}

func (w storedWork) propose(action Action) proposal {
	w.t.Helper()
	return w.mustPrepare(Request{Action: action})
}

func (w storedWork) proposeFrom(action Action, from string) proposal {
	w.t.Helper()
	return w.mustPrepare(Request{Action: action, From: from})
}

func (w storedWork) proposeExcluding(action Action, paths ...string) proposal {
	w.t.Helper()
	return w.mustPrepare(Request{Action: action, Exclude: paths})
}

// A proposal adds test helpers to a [Proposal].
type proposal struct {
	t testing.TB
	*Proposal
}

// execute returns the outcomes as text. It opens no pull request, so that the tests never run this machine's gh.
func (p proposal) execute(consent Consent) (string, error) {
	consent.PullRequest = NoPullRequest
	outcomes, err := p.Execute(p.t.Context(), consent)
	return fmt.Sprint(outcomes), err
}

// mustExecute executes the proposal, and checks that the outcomes contain each of phrases.
func (p proposal) mustExecute(consent Consent, phrases ...string) {
	p.t.Helper()
	outcomes, err := p.execute(consent)
	if err != nil {
		p.t.Fatalf("%v: %+v", err, p.Reports())
	}
	assert.Contains(p.t, outcomes, phrases...)
}

// wantRefused checks that the refusals contain each of phrases, which are like "path: why", and that no consent overrides them.
func (p proposal) wantRefused(phrases ...string) {
	p.t.Helper()
	var refused []Finding
	for _, r := range p.Reports() {
		refused = append(refused, r.Refused...)
	}
	assert.Contains(p.t, fmt.Sprint(refused), phrases...)
	_, err := p.execute(FullConsent())
	assert.ErrorContains(p.t, err, ErrRefused.Error())
}

// shownText returns everything that the command line and the web page show of the proposal.
func (p proposal) shownText() string {
	var shown strings.Builder
	assert.NoError(p.t, p.WriteDiff(p.t.Context(), &shown))
	assert.NoError(p.t, p.FillDiffs(p.t.Context()))
	return fmt.Sprint(shown.String(), p.Reports())
}

// consentText returns the diffs that are printed when the user is asked for consent.
func (p proposal) consentText() string {
	var shown strings.Builder
	assert.NoError(p.t, p.WriteNeedingConsent(p.t.Context(), &shown))
	return shown.String()
}
