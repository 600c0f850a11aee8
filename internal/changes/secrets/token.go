// Package secrets knows secrets by their looks. It never returns one.
//
// [In] knows the AI and GitHub tokens, which stand-ins replace. [Search] also knows other
// providers' keys and private keys. Neither takes a plain placeholder for a secret.
package secrets

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/inject"
)

// A Kind completes "holds".
type Kind string

// The kinds that [In] knows.
const (
	None      Kind = ""
	anthropic Kind = "an Anthropic token"
	openAI    Kind = "an OpenAI token"
	gitHub    Kind = "a GitHub token"
	Admin     Kind = "Sandstile's admin token"
)

var basicRules = map[Kind]string{anthropic: "anthropic-token", openAI: "openai-token", gitHub: "github-token", Admin: "sandstile-admin-token"}

type pattern struct {
	kind Kind
	*regexp.Regexp
}

type patternSet struct {
	// shapes are known by their looks, wherever they are.
	shapes []pattern
	// places are known by what comes before them, since older tokens have no prefix.
	places []pattern
	// encodedLogins are in git's http.extraheader and in Docker's config.json.
	encodedLogins []*regexp.Regexp
	signedClaims  *regexp.Regexp
}

// Each pattern starts with plain text, which makes it many times as fast.
var patterns = sync.OnceValue(func() patternSet {
	const (
		assigned = `["']?[ \t]*[=:][ \t]*["']?([\w-]{20,})` // follows a name in a shell, in YAML or in JSON
		encoded  = `([A-Za-z0-9+/]{24,})`
	)
	return patternSet{
		shapes: []pattern{
			{anthropic, regexp.MustCompile(`sk-ant-[\w-]{20,}`)},
			{openAI, regexp.MustCompile(`sk-(?:(?:proj|svcacct|admin|None)-[\w-]{20,}|[A-Za-z0-9]{40,})`)},
			{gitHub, regexp.MustCompile(`gh[pousr]_[A-Za-z0-9][\w.-]{29,}`)},
			{gitHub, regexp.MustCompile(`github_pat_\w{22,}`)},
		},
		places: []pattern{
			{anthropic, regexp.MustCompile(`ANTHROPIC_(?:API_KEY|AUTH_TOKEN)` + assigned)},
			{anthropic, regexp.MustCompile(`CLAUDE_CODE_OAUTH_TOKEN` + assigned)},
			{openAI, regexp.MustCompile(`OPENAI_API_KEY` + assigned)},
			{openAI, regexp.MustCompile(`CODEX_API_KEY` + assigned)},
			{gitHub, regexp.MustCompile(`G(?:H|ITHUB)_(?:ENTERPRISE_)?TOKEN` + assigned)},
			{gitHub, regexp.MustCompile(`oauth_token` + assigned)}, // gh's hosts.yml
			{gitHub, regexp.MustCompile(`://(?:[^\s/@:]*:)?([\w-]{20,})(?::[^\s/@]*)?@(?:[\w-]+\.)?github\.com\b`)},
			{gitHub, regexp.MustCompile(`machine\s+(?:[\w-]+\.)?github\.com\s+(?:login\s+\S+\s+)?password\s+"?([\w-]{20,})`)},
			{Admin, regexp.MustCompile(`SANDSTILE_ADMIN_TOKEN=(\S+)`)},
		},
		encodedLogins: []*regexp.Regexp{
			regexp.MustCompile(`Basic ` + encoded), regexp.MustCompile(`basic ` + encoded), regexp.MustCompile(`BASIC ` + encoded),
			regexp.MustCompile(`"auth":\s*"` + encoded),
		},
		signedClaims: regexp.MustCompile(`eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]{20,}`),
	}
})

// In returns the kind of a real-looking AI or GitHub token in text.
func In(text string) Kind {
	if all := basicTokens(text); len(all) > 0 {
		return all[0].kind
	}
	return None
}

// Refuse fails if text, which is on its way into a sandbox, has such a token. What names it in the error.
func Refuse(what, text string) error {
	if kind := In(text); kind != None {
		return fmt.Errorf("%s holds %s, which a sandbox must not have", what, kind)
	}
	return nil
}

func basicTokens(text string) (all []found) {
	p := patterns()
	add := func(kind Kind, start, end int) {
		if !isPlaceholder(text[start:end]) {
			all = append(all, found{span: span{start, end}, kind: kind, rule: basicRules[kind]})
		}
	}
	for _, shape := range p.shapes {
		for _, at := range shape.FindAllStringIndex(text, -1) {
			// "task-" ends as OpenAI's keys start.
			if shape.kind != openAI || at[0] == 0 || !isAlphanumeric(rune(text[at[0]-1])) && text[at[0]-1] != '_' {
				add(shape.kind, at[0], at[1])
			}
		}
	}
	for _, place := range p.places {
		for _, at := range place.FindAllStringSubmatchIndex(text, -1) {
			// Text with no digit is a placeholder too, like ask_your_administrator.
			if value := text[at[2]:at[3]]; place.kind == Admin || !strings.HasPrefix(value, inject.StandInPrefix) && strings.ContainsAny(value, "0123456789") {
				add(place.kind, at[2], at[3])
			}
		}
	}
	for _, at := range p.signedClaims.FindAllStringSubmatchIndex(text, -1) {
		if claims, _ := base64.RawURLEncoding.DecodeString(text[at[2]:at[3]]); strings.Contains(string(claims), "api.openai.com") {
			add(openAI, at[0], at[1])
		}
	}
	for _, login := range p.encodedLogins {
		for _, at := range login.FindAllStringSubmatchIndex(text, -1) {
			if kind := In(string(decodeBase64(text[at[2]:at[3]]))); kind != None {
				add(kind, at[2], at[3])
			}
		}
	}
	return all
}
