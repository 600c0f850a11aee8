//go:build unix

package patch

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// wantHidden checks that shown contains none of values, apart from a prefix that may identify them.
func wantHidden(t *testing.T, shown string, values ...string) {
	t.Helper()
	for _, secret := range values {
		if strings.Contains(shown, secret[8:20]) {
			t.Errorf("%s is shown: %s", secret, shown)
		}
	}
}

func TestAcceptedSecretNeedsConsentToLeave(t *testing.T) {
	t.Parallel()
	secret := testrepo.RandomText(1, 40)
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	p := newProject(t, files{"mine": tenLines + "x\n" + tenLines + secret, "twice": secret + "\n" + tenLines, "same": "key " + secret})
	s := p.sandbox().write(files{
		"leak.txt": "a\n" + secret + "\n", "encoded": encoded, "named": "AWS_SECRET_ACCESS_KEY=" + secret, "copy": "key " + secret,
		"mine": "more\n" + tenLines + "x\n" + tenLines + secret, "twice": secret + "\n" + tenLines + secret,
	})
	work := s.collect().withAccepted(secret)
	for _, action := range []Action{Push, Apply} {
		proposal := work.propose(action)
		found := proposal.Reports()[0].Secrets
		equal(t, "the files", findingPaths(found), []string{"copy", "encoded", "leak.txt", "named", "twice", "twice"})
		assert.Contains(t, fmt.Sprint(found), "leak.txt:2: it looks like a secret that you let into the sandbox ("+secret[:8]+"…)")
		assert.Contains(t, proposal.consentText(), "+a\n+"+strings.Repeat("*", 40)+"\n")
		wantHidden(t, proposal.shownText()+proposal.consentText(), secret, encoded)
		_, err := proposal.execute(Consent{Sensitive: true, Unpushed: true, Undone: true})
		assert.ErrorContains(t, err, ErrSecrets.Error())
		proposal.mustExecute(Consent{Secrets: true})
	}
	equal(t, "the branch", p.cloneRemote(newBranch).Read(), s.Read())
}

func TestFindingsDoNotQuoteSecrets(t *testing.T) {
	t.Parallel()
	secret, aws := strings.ToLower(testrepo.RandomText(1, 40)), testrepo.FakeAWSKey(2)
	s := newProject(t, files{"a": "a\n"}).sandbox().write(files{".claude/" + secret: "1", ".claude/" + aws: "2", "requirements.txt": "a @ https://" + secret + ".example.net/a.zip\n"})
	proposal := s.collect().withAccepted(secret).propose(Push)
	proposal.wantRefused("the name of .claude/[redacted] holds")
	wantHidden(t, proposal.shownText()+proposal.consentText(), secret, aws)
}

func TestConsentDiffMasksExistingSecrets(t *testing.T) {
	t.Parallel()
	unchanged, removed, mine, store := testrepo.FakeAWSKey(1), testrepo.FakeAWSKey(2), testrepo.RandomText(3, 40), "\x00"+testrepo.RandomText(4, 40)
	s := newProject(t, files{".envrc": unchanged + "\n" + removed + "\n" + mine + "\n"}).sandbox()
	s.Write(files{".envrc": unchanged + "\n" + mine + "\nrun\n", "store.p12": store, ".husky/hook.p12": "\x00\nscript\n"})
	shown := s.collect().withAccepted(mine).propose(Push).consentText()
	assert.Contains(t, shown, " AKIA****", "-AKIA****", "+run\n", "+script\n", "All of it is a secret")
	wantHidden(t, shown, unchanged, removed, mine, store)
}
