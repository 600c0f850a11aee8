package secrets

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// newSetFromText returns a Set of the secrets that Search finds in text.
func newSetFromText(t testing.TB, text string) *Set {
	var digests []Digest
	for m, err := range Search(t.Context(), "", strings.NewReader(text), KnownKinds) {
		assert.NoError(t, err)
		digests = append(digests, m.Digest)
	}
	return NewSet(digests)
}

func findInSet(t testing.TB, s *Set, text string) (matches []string) {
	for m, err := range s.Search(t.Context(), strings.NewReader(text)) {
		assert.NoError(t, err)
		matches = append(matches, fmt.Sprint(m.Line, ":", text[m.Start:m.End]))
	}
	return matches
}

func TestSetFindsSecretsWithoutContext(t *testing.T) {
	secret, key := "n"+testrepo.RandomText(1, 18)+"/+"+testrepo.RandomText(2, 19), testrepo.FakePrivateKey(3)
	s := newSetFromText(t, "AWS_SECRET_ACCESS_KEY="+secret+"\n"+string(assert.Must(json.Marshal(key))(t)))
	lines := strings.Split(strings.TrimSpace(key), "\n")
	body := strings.TrimRight(strings.Join(lines[1:len(lines)-1], ""), "=")
	for _, written := range []string{secret, secret[:9] + "\" +\n\t\"" + secret[9:], url.QueryEscape(secret), strings.Join(strings.Split(secret, ""), "\x00"), body} {
		for _, before := range []string{"", "glued", strings.Repeat(" ", searchWindow-10), strings.Repeat(" ", searchWindow-searchOverlap-10)} {
			if got := findInSet(t, s, "\n"+before+written+"glued\n"); !slices.Equal(got, []string{"2:" + written}) {
				t.Errorf("in %q after %d bytes, got %q", written, len(before), got)
			}
		}
	}
	if got := s.Redact(`C:\` + secret); got != `C:\[redacted]` {
		t.Errorf("after a backslash, got %s", got)
	}
	for _, before := range []string{"", "?", "u:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + secret + "\n"))
		for _, text := range []string{encoded, "key: |\n  " + encoded[:30] + "\n  " + encoded[30:], "/x/" + base64.RawURLEncoding.EncodeToString([]byte(before+secret))} {
			if got := s.Redact(text); strings.Count(got, "[redacted]") != 1 || len(text)-len(got)+len("[redacted]") < len(secret)*4/3 {
				t.Errorf("%q became %q", text, got)
			}
		}
	}
	if got := findInSet(t, s, secret[1:]+" "+secret[:39]+" "+testrepo.RandomText(4, 1<<20)+testrepo.FakePrivateKey(5)); got != nil {
		t.Errorf("in other text, got %q", got)
	}
}

func TestNewSetReturnsNilWithoutUsableDigests(t *testing.T) {
	if s := NewSet([]Digest{"", "no digest", newDigest("short")}); s != nil || s.Redact("short") != "short" || findInSet(t, s, "short") != nil {
		t.Errorf("got %v", s)
	}
}

func FuzzSet(f *testing.F) {
	secret := testrepo.RandomText(1, 40)
	s := NewSet([]Digest{newDigest(secret)})
	f.Add("a\\", "%2")
	f.Add(base64.StdEncoding.EncodeToString([]byte(secret)), "+")
	f.Fuzz(func(t *testing.T, before, after string) {
		if got := s.Redact(before + secret + after); strings.Contains(got, secret) {
			t.Errorf("got %q", got)
		}
	})
}

func BenchmarkSet(b *testing.B) {
	var digests []Digest
	for i := range 100 {
		digests = append(digests, newDigest(testrepo.RandomText(uint64(i), 20+i)))
	}
	s, text := NewSet(digests), strings.Join(strings.SplitAfter(testrepo.RandomText(100, 8<<20), "a"), "\n")
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		findInSet(b, s, text)
	}
}
