package secrets

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"
)

// Most rules are those of Gitleaks (MIT licence, copyright Zachary Rice). Its scanner is not used,
// since that compiles every rule at once, and obeys a "gitleaks:allow" that an agent could write.

// moreRules are for common secrets that those leave to a guess, or miss.
const moreRules = `
[[rules]]
id = "aws-secret-key"
regex = '''(?i)(?:(?:aws|s3)[\w.-]{0,20}secret|secret[_.-]?access[_.-]?key)[\w.-]{0,20}["']?\s*(?:=>|:=|[=:,\s])\s*["']?([a-z0-9/+]{40})(?:[^a-z0-9/+]|$)'''
entropy = 3
keywords = ["secret"]

[[rules]]
id = "aws-secret-key"
regex = '''\bA[KS]IA[A-Z0-9]{16}[\s"',:;]{1,12}([A-Za-z0-9/+]{40})(?:[^A-Za-z0-9/+]|$)'''
entropy = 3
keywords = ["akia", "asia"]

[[rules]]
id = "aws-access-token"
regex = '''\b(A[KS]IA[A-Z0-9]{16})\b'''
entropy = 3
keywords = ["akia", "asia"]

[[rules]]
id = "aws-session-token"
regex = '''(?i)(?:aws_se(?:ssion|curity)_token|"SessionToken)["']?\s*[=:]\s*["']?([a-z0-9/+]{100,}=*)'''
entropy = 3
keywords = ["aws_se", "sessiontoken"]

[[rules]]
id = "azure-storage-key"
regex = '''(?i)(?:Account|SharedAccess)Key=([a-z0-9/+]{43,86}=)'''
entropy = 3
keywords = ["accountkey=", "sharedaccesskey="]
allowlists = [{regexes = ['^Eby8vdM02xNOcqFl']}] # the emulator's, which is published

[[rules]]
id = "npm-access-token"
regex = '''(?i)(?:\b_auth(?:Token)?|\b_password|npmAuthToken|NPM_TOKEN|NODE_AUTH_TOKEN)["']?\s*[=:]\s*["']?([\w+/.-]{20,}=*)'''
entropy = 3
keywords = ["_auth", "_password", "npmauthtoken", "npm_token"]
allowlists = [{regexes = ['^\D*$']}]

[[rules]]
id = "private-key"
regex = '''Private-Lines: \d+\s+((?:[A-Za-z0-9+/=]+\s+)+)Private-MAC'''
keywords = ["private-lines:"]

[[rules]]
id = "password-in-url"
regex = '''[a-z]://[^\s/:@"']*:([^\s/@"'<>{}$()\[\]]{12,})@[\w-]+\.[\w.-]+'''
entropy = 3.3
keywords = ["://"]
allowlists = [{regexes = ['^\D*$']}, {regexTarget = "match", regexes = ['@(?:127\.|(?:.*\.)?example\.|.*\.(?:test|local|localhost|invalid)$)']}]
`

// guesses are the rules that know no provider. They also find the password of a test database.
var guesses = []string{genericKey, "password-in-url", "jwt", "jwt-base64", "curl-auth-user", "curl-auth-header", "kubernetes-secret-yaml", "hashicorp-tf-password"}

// publicEndings are those of the rules for what is no secret.
var publicEndings = []string{"-client-id", "-pub-key", "-pub-api-key", "-public-key"}

// An expression is compiled when it is first needed, which most never are.
type expression struct {
	source   string
	compiled func() *regexp.Regexp
}

func (e *expression) UnmarshalText(text []byte) error {
	source := string(text)
	e.source, e.compiled = source, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
	return nil
}

func anyMatches(expressions []expression, text string) bool {
	return slices.ContainsFunc(expressions, func(e expression) bool { return e.compiled().MatchString(text) })
}

type rule struct {
	ID, Description string
	Regex, Path     expression
	SecretGroup     int
	Entropy         float64
	Keywords        []string
	Allowlists      []allowlist

	isGuess, spansLines bool
}

// An allowlist says what is no secret.
type allowlist struct {
	Description, Condition, RegexTarget string
	Paths, Regexes                      []expression
	Stopwords                           []string
}

// allows takes a match's secret, all of the match, and its line.
func (a allowlist) allows(name, secret, match, line string) bool {
	target := cmp.Or(map[string]string{"match": match, "line": line}[a.RegexTarget], secret)
	if a.Condition == "AND" {
		return anyMatches(a.Paths, name) && anyMatches(a.Regexes, target)
	}
	lower := strings.ToLower(secret)
	return slices.ContainsFunc(a.Stopwords, func(word string) bool { return strings.Contains(lower, word) }) || anyMatches(a.Paths, name) || anyMatches(a.Regexes, target)
}

type keyword struct {
	text string
	rule int
}

type ruleSet struct {
	Title, MinVersion string
	Allowlist         allowlist // its paths are dependencies, lock files and pictures
	Rules             []rule

	// The keywords are found by their first two bytes.
	starts   [1 << 16]bool
	keywords map[uint16][]keyword
}

var loaded struct {
	sync.Mutex
	rules weak.Pointer[ruleSet]
}

// loadRules returns rules that are freed once nobody uses them, so that serve does not keep them after a check.
func loadRules() *ruleSet {
	loaded.Lock()
	defer loaded.Unlock()
	if set := loaded.rules.Value(); set != nil {
		return set
	}
	set := &ruleSet{keywords: map[uint16][]keyword{}}
	if err := toml.NewDecoder(strings.NewReader(gitleaks.DefaultConfig + moreRules)).DisallowUnknownFields().Decode(set); err != nil {
		panic(fmt.Sprint("the rules that are built in cannot be read: ", err))
	}
	set.Rules = slices.DeleteFunc(set.Rules, func(r rule) bool {
		return slices.ContainsFunc(publicEndings, func(ending string) bool { return strings.HasSuffix(r.ID, ending) })
	})
	for i := range set.Rules {
		r := &set.Rules[i]
		r.isGuess = slices.Contains(guesses, r.ID)
		r.spansLines = r.ID == privateKey || r.ID == "kubernetes-secret-yaml" || strings.HasPrefix(r.ID, "curl-") || slices.Contains(r.Keywords, "akia")
		for _, text := range r.Keywords {
			text = strings.ToLower(text)
			start := uint16(text[0])<<8 | uint16(text[1])
			set.starts[start], set.keywords[start] = true, append(set.keywords[start], keyword{text, i})
		}
	}
	loaded.rules = weak.Make(set)
	return set
}

const (
	privateKey = "private-key"
	genericKey = "generic-api-key"
)

var spellings = strings.NewReplacer("Aws", "AWS", "Gcp", "Google Cloud", "Github", "GitHub", "Gitlab", "GitLab", "Npm", "npm", "Jwt", "JWT", "Pkcs", "PKCS #",
	"Private key", "private key", "Generic api key", "key or a password", "Password in url", "password in a URL", " api ", " API ", " pat", " token")

// kind makes words of the rule's id.
func (r *rule) kind() Kind {
	words := spellings.Replace(strings.ToUpper(r.ID[:1]) + strings.ReplaceAll(r.ID[1:], "-", " "))
	if strings.ContainsAny(words[:1], "AEIOn") {
		return Kind("an " + words)
	}
	return Kind("a " + words)
}

// entropy returns Shannon's, in bits for each byte.
func entropy(text string) (bits float64) {
	var counts [256]float64
	for i := range len(text) {
		counts[text[i]]++
	}
	for _, count := range counts {
		if share := count / float64(len(text)); count > 0 {
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
