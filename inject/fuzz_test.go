package inject

import (
	"strings"
	"testing"
)

// A source may hold anything. What is taken from it must be fit for a header and a
// sandbox's files, and an error must not repeat it.
func FuzzSignIn(f *testing.F) {
	const secret = "made-up-secret"
	for _, seed := range []string{
		secret + "\n", "\xff\xfem\x00", `"{\"a\":1}"`, "7b7d", `{"claudeAiOauth":{"accessToken":"` + secret + `","expiresAt":1e400}}`,
		`{"tokens":{"access_token":"e30.eyJleHAiOjF9.` + secret + `","account_id":"a\"\n"}}`, `{"OPENAI_API_KEY":"` + secret + "\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		for name, p := range builtIn().Profiles {
			s, err := p.SignIn.parse(content)
			if err != nil {
				if strings.Contains(err.Error(), secret) {
					t.Errorf("%s: %v", name, err)
				}
				continue
			}
			if token := s.token.reveal(); token == "" || strings.ContainsAny(token, "\r\n\x00") {
				t.Errorf("%s: the token is %q", name, token)
			}
			for _, fact := range s.facts {
				if strings.ContainsAny(fact, "\"\\\r\n ") {
					t.Errorf("%s: a fact is %q", name, fact)
				}
			}
		}
	})
}
