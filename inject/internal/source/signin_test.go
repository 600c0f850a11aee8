package source

import (
	"strings"
	"testing"
)

// These layouts are like those of the built-in profiles.
var (
	claudeLayout = Layout{Token: JSONPath{"claudeAiOauth", "accessToken"}, Expires: []JSONPath{{"claudeAiOauth", "expiresAt"}}}
	apiKeyLayout = Layout{Token: JSONPath{"OPENAI_API_KEY"}}
	jwtLayout    = Layout{
		Token:    JSONPath{"tokens", "access_token"},
		Expires:  []JSONPath{{"tokens", "access_token", "exp"}},
		Metadata: map[string][]JSONPath{"account": {{"tokens", "account_id"}, {"tokens", "access_token", "account_id"}}},
	}
)

// A source may hold anything. The values that are taken from it must be safe in a header and in a
// sandbox's files, and an error must not quote it.
func FuzzSignIn(f *testing.F) {
	const secret = "made-up-secret"
	for _, seed := range []string{
		secret + "\n", "\xff\xfem\x00", `"{\"a\":1}"`, "7b7d", `{"claudeAiOauth":{"accessToken":"` + secret + `","expiresAt":1e400}}`,
		`{"tokens":{"access_token":"e30.eyJleHAiOjF9.` + secret + `","account_id":"a\"\n"}}`, `{"OPENAI_API_KEY":"` + secret + "\r\n",
	} {
		f.Add([]byte(seed))
	}
	tokenPaths := map[string]JSONPath{"claude": claudeLayout.Token, "api-key": apiKeyLayout.Token, "jwt": jwtLayout.Token}
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, layout := range []Layout{{}, claudeLayout, apiKeyLayout, jwtLayout} {
			signIn, err := Parser{Layout: layout, TokenPaths: tokenPaths}.Parse(content)
			if err != nil {
				if strings.Contains(err.Error(), secret) {
					t.Errorf("%v: %v", layout.Token, err)
				}
				continue
			}
			if token := signIn.Token.Reveal(); token == "" || strings.ContainsAny(token, "\r\n\x00") {
				t.Errorf("%v: the token is %q", layout.Token, token)
			}
			for name, value := range signIn.Metadata {
				if strings.ContainsAny(value, "\"\\\r\n ") {
					t.Errorf("%v: %s is %q", layout.Token, name, value)
				}
			}
		}
	})
}
