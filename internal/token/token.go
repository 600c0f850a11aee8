// Package token knows AI and GitHub tokens by their looks. It never returns one.
package token

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/inject"
)

// A Kind completes "holds".
type Kind string

// The kinds.
const (
	None      Kind = ""
	anthropic Kind = "an Anthropic token"
	openAI    Kind = "an OpenAI token"
	gitHub    Kind = "a GitHub token"
	Admin     Kind = "Sandstile's admin token"
)

type pattern struct {
	kind Kind
	*regexp.Regexp
}

// openAIKey is tried before its shape, since a pattern that starts with plain text
// is many times as fast.
var openAIKey = regexp.MustCompile(`sk-(?:(?:proj|svcacct|admin|None)-[\w-]{20,}|[A-Za-z0-9]{40,})`)

// shapes are known by their looks, wherever they are.
var shapes = []pattern{
	{anthropic, regexp.MustCompile(`sk-ant-[\w-]{20,}`)},
	{openAI, regexp.MustCompile(`\b` + openAIKey.String())},
	{gitHub, regexp.MustCompile(`gh[pousr]_[A-Za-z0-9][\w.-]{29,}`)},
	{gitHub, regexp.MustCompile(`github_pat_\w{22,}`)},
}

// assigned follows a name in a shell, in YAML or in JSON.
const assigned = `["']?[ \t]*[=:][ \t]*["']?([\w-]{20,})`

// places are known by what comes before them, since older tokens have no prefix.
var places = []pattern{
	{anthropic, regexp.MustCompile(`ANTHROPIC_(?:API_KEY|AUTH_TOKEN)` + assigned)},
	{anthropic, regexp.MustCompile(`CLAUDE_CODE_OAUTH_TOKEN` + assigned)},
	{openAI, regexp.MustCompile(`OPENAI_API_KEY` + assigned)},
	{openAI, regexp.MustCompile(`CODEX_API_KEY` + assigned)},
	{gitHub, regexp.MustCompile(`G(?:H|ITHUB)_(?:ENTERPRISE_)?TOKEN` + assigned)},
	{gitHub, regexp.MustCompile(`oauth_token` + assigned)}, // gh's hosts.yml
	{gitHub, regexp.MustCompile(`://(?:[^\s/@:]*:)?([\w-]{20,})(?::[^\s/@]*)?@(?:[\w-]+\.)?github\.com\b`)},
	{gitHub, regexp.MustCompile(`machine\s+(?:[\w-]+\.)?github\.com\s+(?:login\s+\S+\s+)?password\s+"?([\w-]{20,})`)},
	{Admin, regexp.MustCompile(`SANDSTILE_ADMIN_TOKEN=()\S`)},
}

const encoded = `([A-Za-z0-9+/]{24,})`

var (
	// encodedLogins are in git's http.extraheader and in Docker's config.json.
	encodedLogins = []*regexp.Regexp{
		regexp.MustCompile(`Basic ` + encoded), regexp.MustCompile(`basic ` + encoded), regexp.MustCompile(`BASIC ` + encoded),
		regexp.MustCompile(`"auth":\s*"` + encoded),
	}
	signedClaims = regexp.MustCompile(`eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]{20,}`)
)

// In returns the kind of a real-looking token in text.
func In(text string) Kind {
	for _, shape := range shapes {
		if (shape.kind != openAI || openAIKey.MatchString(text)) && shape.MatchString(text) {
			return shape.kind
		}
	}
	for _, place := range places {
		for _, match := range place.FindAllStringSubmatch(text, -1) {
			// Text with no digit is a placeholder, like your_api_key_goes_here.
			if value := match[1]; place.kind == Admin || !strings.HasPrefix(value, inject.StandInPrefix) && strings.ContainsAny(value, "0123456789") {
				return place.kind
			}
		}
	}
	for _, match := range signedClaims.FindAllStringSubmatch(text, -1) {
		if claims, _ := base64.RawURLEncoding.DecodeString(match[1]); strings.Contains(string(claims), "api.openai.com") {
			return openAI
		}
	}
	for _, login := range encodedLogins {
		for _, match := range login.FindAllStringSubmatch(text, -1) {
			decoded, _ := base64.RawStdEncoding.DecodeString(match[1]) // what came before an error counts too
			if kind := In(string(decoded)); kind != None {
				return kind
			}
		}
	}
	return None
}

const (
	searchWindow = 256 << 10
	// searchOverlap is longer than any token with what marks it.
	searchOverlap = 16 << 10
)

// Find is [In] for a text of any size. Its memory does not grow with r.
func Find(r io.Reader) (Kind, error) {
	var window bytes.Buffer
	for {
		n, err := window.ReadFrom(io.LimitReader(r, searchWindow))
		if err != nil {
			return "", err
		}
		if kind := In(window.String()); kind != None || n < searchWindow {
			return kind, nil
		}
		window.Next(window.Len() - searchOverlap)
		if bytes.HasPrefix(window.Bytes(), []byte("sk-")) { // or the end of "task-" would start a word
			window.Next(1)
		}
	}
}

// Refuse fails if r, which is on its way into a sandbox, has one. What names r in the error.
func Refuse(what string, r io.Reader) error {
	kind, err := Find(r)
	if kind != None {
		return fmt.Errorf("%s holds %s, which a sandbox must not have", what, kind)
	}
	return err
}

// Redact replaces what has a token's shape. The name of a file or a variable can have one too.
func Redact(text string) string {
	const mask = "[redacted]"
	for _, shape := range shapes {
		text = shape.ReplaceAllLiteralString(text, mask)
	}
	return signedClaims.ReplaceAllLiteralString(text, mask)
}
