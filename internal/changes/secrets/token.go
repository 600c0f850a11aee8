package secrets

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/inject"
)

// A Kind names a type of secret in a way that completes the sentence "The file holds …".
type Kind string

// These are the kinds that [FindToken] returns.
const (
	NoToken        Kind = ""
	anthropicToken Kind = "an Anthropic token"
	openAIToken    Kind = "an OpenAI token"
	gitHubToken    Kind = "a GitHub token"
	AdminToken     Kind = "Sandstile's admin token"
)

// tokenRules has the rule ID that is reported for each kind of token.
var tokenRules = map[Kind]string{anthropicToken: "anthropic-token", openAIToken: "openai-token", gitHubToken: "github-token", AdminToken: "sandstile-admin-token"}

type tokenPattern struct {
	kind Kind
	*regexp.Regexp
}

type tokenPatternSet struct {
	// byPrefix matches the tokens that have a distinctive prefix, wherever they are.
	byPrefix []tokenPattern
	// byContext matches a token by the text before it, because older tokens have no prefix. The token is the first group.
	byContext []tokenPattern
	// basicAuth matches the base64 logins in git's http.extraheader and in Docker's config.json.
	basicAuth []*regexp.Regexp
	// jwt matches a JSON web token. Its claims are the first group.
	jwt *regexp.Regexp
}

// tokenPatterns compiles the patterns on first use. Each starts with a literal, which makes the search many times faster.
var tokenPatterns = sync.OnceValue(func() tokenPatternSet {
	const (
		assigned = `["']?[ \t]*[=:][ \t]*["']?([\w-]{20,})` // an assignment in a shell, YAML or JSON
		encoded  = `([A-Za-z0-9+/]{24,})`
	)
	return tokenPatternSet{
		byPrefix: []tokenPattern{
			{anthropicToken, regexp.MustCompile(`sk-ant-[\w-]{20,}`)},
			{openAIToken, regexp.MustCompile(`sk-(?:(?:proj|svcacct|admin|None)-[\w-]{20,}|[A-Za-z0-9]{40,})`)},
			{gitHubToken, regexp.MustCompile(`gh[pousr]_[A-Za-z0-9][\w.-]{29,}`)},
			{gitHubToken, regexp.MustCompile(`github_pat_\w{22,}`)},
		},
		byContext: []tokenPattern{
			{anthropicToken, regexp.MustCompile(`ANTHROPIC_(?:API_KEY|AUTH_TOKEN)` + assigned)},
			{anthropicToken, regexp.MustCompile(`CLAUDE_CODE_OAUTH_TOKEN` + assigned)},
			{openAIToken, regexp.MustCompile(`OPENAI_API_KEY` + assigned)},
			{openAIToken, regexp.MustCompile(`CODEX_API_KEY` + assigned)},
			{gitHubToken, regexp.MustCompile(`G(?:H|ITHUB)_(?:ENTERPRISE_)?TOKEN` + assigned)},
			{gitHubToken, regexp.MustCompile(`oauth_token` + assigned)}, // gh's hosts.yml
			{gitHubToken, regexp.MustCompile(`://(?:[^\s/@:]*:)?([\w-]{20,})(?::[^\s/@]*)?@(?:[\w-]+\.)?github\.com\b`)},
			{gitHubToken, regexp.MustCompile(`machine\s+(?:[\w-]+\.)?github\.com\s+(?:login\s+\S+\s+)?password\s+"?([\w-]{20,})`)},
			{AdminToken, regexp.MustCompile(`SANDSTILE_ADMIN_TOKEN=(\S+)`)},
		},
		basicAuth: []*regexp.Regexp{
			regexp.MustCompile(`Basic ` + encoded), regexp.MustCompile(`basic ` + encoded), regexp.MustCompile(`BASIC ` + encoded),
			regexp.MustCompile(`"auth":\s*"` + encoded),
		},
		jwt: regexp.MustCompile(`eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]{20,}`),
	}
})

// FindToken returns the kind of the first realistic AI or GitHub token in text, or [NoToken].
func FindToken(text string) Kind {
	if hits := findTokens(text); len(hits) > 0 {
		return hits[0].kind
	}
	return NoToken
}

// RejectToken returns an error if text, which is about to enter a sandbox, contains a token that [FindToken] knows.
// The error calls the text by the given description.
func RejectToken(description, text string) error {
	if kind := FindToken(text); kind != NoToken {
		return fmt.Errorf("%s holds %s, which a sandbox must not have", description, kind)
	}
	return nil
}

func findTokens(text string) []hit {
	patterns := tokenPatterns()
	var hits []hit
	add := func(kind Kind, start, end int) {
		if value := text[start:end]; !isPlaceholder(value) && !onlyStandIn.MatchString(value) {
			hits = append(hits, hit{span: span{start, end}, kind: kind, rule: tokenRules[kind]})
		}
	}
	for _, p := range patterns.byPrefix {
		for _, match := range p.FindAllStringIndex(text, -1) {
			// OpenAI's prefix "sk-" is also the end of words like "task-", so it counts only at the start of a word.
			start := match[0]
			isInsideWord := start > 0 && (isAlphanumeric(rune(text[start-1])) || text[start-1] == '_')
			if p.kind != openAIToken || !isInsideWord {
				add(p.kind, start, match[1])
			}
		}
	}
	for _, p := range patterns.byContext {
		for _, match := range p.FindAllStringSubmatchIndex(text, -1) {
			// A value without a digit, like ask_your_administrator, is a placeholder too.
			value := text[match[2]:match[3]]
			isRealistic := !strings.HasPrefix(value, inject.StandInPrefix) && strings.ContainsAny(value, "0123456789")
			if isRealistic || p.kind == AdminToken {
				add(p.kind, match[2], match[3])
			}
		}
	}
	for _, match := range patterns.jwt.FindAllStringSubmatchIndex(text, -1) {
		claims, _ := base64.RawURLEncoding.DecodeString(text[match[2]:match[3]])
		if strings.Contains(string(claims), "api.openai.com") {
			add(openAIToken, match[0], match[1])
		}
	}
	for _, p := range patterns.basicAuth {
		for _, match := range p.FindAllStringSubmatchIndex(text, -1) {
			if kind := FindToken(string(decodeBase64(text[match[2]:match[3]]))); kind != NoToken {
				add(kind, match[2], match[3])
			}
		}
	}
	return hits
}
