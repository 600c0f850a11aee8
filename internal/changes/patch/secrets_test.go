//go:build unix

package patch

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestWhatLooksLikeASecretIsMaskedAndNeedsItsOwnConsent(t *testing.T) {
	t.Parallel()
	aws, mine, key := testrepo.FakeAWSKey(1), testrepo.FakeAWSKey(2), testrepo.FakePrivateKey(3)
	p := newProject(t, files{"fixture": tenLines + mine + "\n", "settings": "a\n"})
	s := p.sandbox().write(files{
		"settings": "a\nb\nid = " + aws + " # new\n", "ssh/id": key, "renamed": tenLines + "id: " + mine + "\n", "store.p12": "\x00",
		".env": "OPENAI_API_KEY=sk-proj-" + strings.Repeat("x", 48) + "\n",
	})
	s.Remove("fixture")
	work := s.collect()
	for _, action := range []Action{Push, Apply} {
		proposal := work.propose(action)
		equal(t, "the findings", proposal.Reports()[0].Secrets, []Finding{
			{Path: "settings", Line: 3, Why: "it looks like an AWS access token", Kind: "aws-access-token", Masked: "AKIA…"},
			{Path: "ssh/id", Line: 1, Why: "it looks like a private key", Kind: "private-key", Masked: "BEGIN OPENSSH PRIVATE KEY…"},
			{Path: "store.p12", Why: "it looks like a PKCS #12 file", Kind: "pkcs12-file"},
		})
		shown := proposal.shownText()
		assert.Contains(t, shown, "+id = AKIA**************** # new\n")
		if strings.Contains(shown, aws[4:]) || strings.Contains(shown, strings.Split(key, "\n")[3]) {
			t.Errorf("a secret is shown: %s", shown)
		}
		_, err := proposal.execute(Consent{Sensitive: true, Unpushed: true, Undone: true})
		assert.ErrorContains(t, err, ErrSecrets.Error())
		proposal.mustExecute(Consent{Secrets: true})
	}
	equal(t, "the work tree", p.Read(), s.Read())
	equal(t, "the branch", p.cloneRemote(newBranch).Read(), s.Read())
}

func TestEncodedCredentialIsRefused(t *testing.T) {
	t.Parallel()
	wrap := func(text string, width int, between string) string {
		var lines []string
		for line := range slices.Chunk([]byte(text), width) {
			lines = append(lines, string(line))
		}
		return strings.Join(lines, between)
	}
	for description, secret := range map[string]string{"the credential search": realSecret, "a stand-in": string(inject.NewStandIn())} {
		content := files{"split": wrap(secret, 20, "\n"), "wide": wrap(secret, 1, "\x00")}
		for i, before := range []string{"", "?", "u:"} {
			encoded := base64.StdEncoding.EncodeToString([]byte(before + secret + "???>>>"))
			content[fmt.Sprint("plain", i)] = "key=" + encoded
			content[fmt.Sprint("url", i)] = "/x/" + base64.RawURLEncoding.EncodeToString([]byte("???"+before+secret))
			content[fmt.Sprint("yaml", i)] = "key: |\r\n  " + wrap(encoded, 10, "\r\n  ")
			content[fmt.Sprint("json", i)] = `"` + wrap(encoded, 16, `\n`) + `"`
			content[fmt.Sprint("code", i)] = `"` + wrap(encoded, 19, "\" +\n\t\"") + `"`
		}
		var want []string
		for name := range content {
			want = append(want, name+": it holds "+description)
		}
		proposal := newProject(t, files{"a": "1\n"}).sandbox().write(content).write(files{"a": "2\n"}).propose(Push)
		proposal.wantRefused(want...)
		equal(t, "what is still shown", proposal.Reports()[0].Files, []diffview.File{{Path: "a", Status: "changed", Added: 1, Removed: 1}})
	}
}

func TestCredentialIsFoundInBinaryFileButNotInOldContent(t *testing.T) {
	t.Parallel()
	dummy := "key = sk-ant-" + strings.Repeat("madeup", 6) + "\n"
	s := newProject(t, files{"test": dummy}).sandbox()
	s.write(files{"test": dummy + "more\n", "copy": dummy}).propose(Push).mustExecute(Consent{})
	s.write(files{"picture": "\x00\x01" + realSecret + "\x02"}).propose(Apply).wantRefused("picture: it holds the credential search")
}
