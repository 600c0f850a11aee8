package verify

import (
	"bytes"
	"encoding/base64"
	"io"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/inject"
)

// A tokenKind completes "holds".
type tokenKind string

const (
	noToken        tokenKind = ""
	anthropicToken tokenKind = "an Anthropic token"
	openAIToken    tokenKind = "an OpenAI token"
	gitHubToken    tokenKind = "a GitHub token"
	adminToken     tokenKind = "Sandstile's admin token"
)

type tokenPattern struct {
	kind    tokenKind
	pattern *regexp.Regexp
}

// openAIKey is tried before its shape, since a pattern that starts with plain text
// is many times as fast.
var openAIKey = regexp.MustCompile(`sk-(?:(?:proj|svcacct|admin|None)-[\w-]{20,}|[A-Za-z0-9]{40,})`)

// tokenShapes are known by their looks, wherever they are.
var tokenShapes = []tokenPattern{
	{anthropicToken, regexp.MustCompile(`sk-ant-[\w-]{20,}`)},
	{openAIToken, regexp.MustCompile(`\b` + openAIKey.String())},
	{gitHubToken, regexp.MustCompile(`gh[pousr]_[A-Za-z0-9][\w.-]{29,}`)},
	{gitHubToken, regexp.MustCompile(`github_pat_\w{22,}`)},
}

// assigned follows a name in a shell, in YAML or in JSON.
const assigned = `["']?[ \t]*[=:][ \t]*["']?([\w-]{20,})`

// tokenPlaces are known by what comes before them, since older tokens have no prefix.
var tokenPlaces = []tokenPattern{
	{anthropicToken, regexp.MustCompile(`ANTHROPIC_(?:API_KEY|AUTH_TOKEN)` + assigned)},
	{anthropicToken, regexp.MustCompile(`CLAUDE_CODE_OAUTH_TOKEN` + assigned)},
	{openAIToken, regexp.MustCompile(`OPENAI_API_KEY` + assigned)},
	{openAIToken, regexp.MustCompile(`CODEX_API_KEY` + assigned)},
	{gitHubToken, regexp.MustCompile(`G(?:H|ITHUB)_(?:ENTERPRISE_)?TOKEN` + assigned)},
	{gitHubToken, regexp.MustCompile(`oauth_token` + assigned)}, // gh's hosts.yml
	{gitHubToken, regexp.MustCompile(`://(?:[^\s/@:]*:)?([\w-]{20,})(?::[^\s/@]*)?@(?:[\w-]+\.)?github\.com\b`)},
	{gitHubToken, regexp.MustCompile(`machine\s+(?:[\w-]+\.)?github\.com\s+(?:login\s+\S+\s+)?password\s+"?([\w-]{20,})`)},
	{adminToken, regexp.MustCompile(`SANDSTILE_ADMIN_TOKEN=()\S`)},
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

// tokenIn returns the kind of a real-looking token in text, and never the token.
func tokenIn(text string) tokenKind {
	for _, shape := range tokenShapes {
		if (shape.kind != openAIToken || openAIKey.MatchString(text)) && shape.pattern.MatchString(text) {
			return shape.kind
		}
	}
	for _, place := range tokenPlaces {
		for _, match := range place.pattern.FindAllStringSubmatch(text, -1) {
			// Text with no digit is a placeholder, like your_api_key_goes_here.
			if value := match[1]; place.kind == adminToken || !strings.HasPrefix(value, inject.StandInPrefix) && strings.ContainsAny(value, "0123456789") {
				return place.kind
			}
		}
	}
	for _, match := range signedClaims.FindAllStringSubmatch(text, -1) {
		if claims, _ := base64.RawURLEncoding.DecodeString(match[1]); strings.Contains(string(claims), "api.openai.com") {
			return openAIToken
		}
	}
	for _, pattern := range encodedLogins {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			login, _ := base64.RawStdEncoding.DecodeString(match[1]) // what came before an error counts too
			if kind := tokenIn(string(login)); kind != noToken {
				return kind
			}
		}
	}
	return noToken
}

const (
	searchWindow = 256 << 10
	// searchOverlap is longer than any token with what marks it.
	searchOverlap = 16 << 10
)

// FindToken returns the kind of a real-looking token in r, in words that complete
// "holds", or "" if there is none. Its memory does not grow with r.
func FindToken(r io.Reader) (kind string, err error) {
	var window bytes.Buffer
	for {
		n, err := window.ReadFrom(io.LimitReader(r, searchWindow))
		if err != nil {
			return "", err
		}
		if kind := tokenIn(window.String()); kind != noToken || n < searchWindow {
			return string(kind), nil
		}
		window.Next(window.Len() - searchOverlap)
		if bytes.HasPrefix(window.Bytes(), []byte("sk-")) { // or the end of "task-" would start a word
			window.Next(1)
		}
	}
}

// Redact replaces what has a token's shape. The name of a file or a variable can have one too.
func Redact(text string) string {
	const mask = "[redacted]"
	for _, shape := range tokenShapes {
		text = shape.pattern.ReplaceAllLiteralString(text, mask)
	}
	return signedClaims.ReplaceAllLiteralString(text, mask)
}
