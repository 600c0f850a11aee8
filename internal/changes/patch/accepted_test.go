//go:build unix

package patch

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/files/tempdir"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// given proposes the changes of a sandbox into which the user has let some secrets.
func (s sandbox) given(action Action, texts ...string) proposal {
	s.T.Helper()
	var digests []secrets.Digest
	for _, secret := range texts {
		digests = append(digests, testnet.Must(secrets.DigestOfFile(strings.NewReader(secret)))(s.T))
	}
	var changes bytes.Buffer
	testnet.Check(s.T, repo.Collect(s.T.Context(), &changes, s.layout))
	work := Work{
		ID: "s_1", Session: "work", Sources: s.sources, Changes: &changes, Accepted: secrets.NewSet(digests), Scratch: tempdir.Root(s.T.TempDir()),
		Secrets: func(context.Context, []byte) (string, error) { return "", nil },
	}
	p := testnet.Must(Prepare(s.T.Context(), work, Request{Action: action}))(s.T)
	s.T.Cleanup(p.Close)
	return proposal{s.T, p}
}

func (p proposal) needingConsent() string {
	var shown strings.Builder
	testnet.Check(p.t, p.WriteNeedingConsent(p.t.Context(), &shown))
	return shown.String()
}

func wantHidden(t *testing.T, shown string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(shown, secret[8:20]) {
			t.Errorf("%s is shown: %s", secret, shown)
		}
	}
}

func TestASecretThatWasLetInNeedsConsentToLeave(t *testing.T) {
	t.Parallel()
	secret := testnet.RandomText(1, 40)
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	p := newProject(t, files{"mine": tenLines + "x\n" + tenLines + secret, "twice": secret + "\n" + tenLines, "same": "key " + secret})
	s := p.sandbox().write(files{
		"leak.txt": "a\n" + secret + "\n", "encoded": encoded, "named": "AWS_SECRET_ACCESS_KEY=" + secret, "copy": "key " + secret,
		"mine": "more\n" + tenLines + "x\n" + tenLines + secret, "twice": secret + "\n" + tenLines + secret,
	})
	for _, action := range []Action{Push, Apply} {
		proposal := s.given(action, secret)
		found := proposal.Reports()[0].Secrets
		equal(t, "the files", pathsOf(found), []string{"copy", "encoded", "leak.txt", "named", "twice", "twice"})
		testnet.WantText(t, fmt.Sprint(found), "leak.txt:2: it looks like a secret that you let into the sandbox ("+secret[:8]+"…)")
		testnet.WantText(t, proposal.needingConsent(), "+a\n+"+strings.Repeat("*", 40)+"\n")
		wantHidden(t, proposal.allShown()+proposal.needingConsent(), secret, encoded)
		_, err := proposal.try(Consent{Sensitive: true, Unpushed: true, Undone: true})
		testnet.WantError(t, err, ErrSecrets.Error())
		proposal.carry(Consent{Secrets: true})
	}
	equal(t, "the branch", p.pushed(newBranch).Read(), s.Read())
}

func TestNoFindingRepeatsASecret(t *testing.T) {
	t.Parallel()
	secret, aws := strings.ToLower(testnet.RandomText(1, 40)), testnet.MadeUpAWSKey(2)
	s := newProject(t, files{"a": "a\n"}).sandbox().write(files{".claude/" + secret: "1", ".claude/" + aws: "2", "requirements.txt": "a @ https://" + secret + ".example.net/a.zip\n"})
	proposal := s.given(Push, secret)
	proposal.wantRefused("the name of .claude/[redacted] holds")
	wantHidden(t, proposal.allShown()+proposal.needingConsent(), secret, aws)
}

func TestWhatIsPrintedForConsentHasNoEarlierSecretEither(t *testing.T) {
	t.Parallel()
	kept, removed, mine, store := testnet.MadeUpAWSKey(1), testnet.MadeUpAWSKey(2), testnet.RandomText(3, 40), "\x00"+testnet.RandomText(4, 40)
	s := newProject(t, files{".envrc": kept + "\n" + removed + "\n" + mine + "\n"}).sandbox()
	s.Write(files{".envrc": kept + "\n" + mine + "\nrun\n", "store.p12": store, ".husky/hook.p12": "\x00\nscript\n"})
	shown := s.given(Push, mine).needingConsent()
	testnet.WantText(t, shown, " AKIA****", "-AKIA****", "+run\n", "+script\n", "All of it is a secret")
	wantHidden(t, shown, kept, removed, mine, store)
}
