package secrets

import (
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

// Most rules come from Gitleaks (MIT licence, copyright Zachary Rice). This package does not use Gitleaks' scanner,
// because that compiles every rule at once, and obeys a "gitleaks:allow" comment that an agent could write.

// extraRules cover the common secrets that Gitleaks misses, or finds only with a generic rule.
const extraRules = `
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
allowlists = [{regexes = ['^Eby8vdM02xNOcqFl']}] # The storage emulator's key is public.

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

// guessRules are the rules that are not specific to a provider. They also match harmless values, such as the password of a test database.
var guessRules = []string{genericKeyRule, "password-in-url", "jwt", "jwt-base64", "curl-auth-user", "curl-auth-header", "kubernetes-secret-yaml", "hashicorp-tf-password"}

// publicRuleSuffixes end the IDs of the Gitleaks rules that match values which are not secret.
var publicRuleSuffixes = []string{"-client-id", "-pub-key", "-pub-api-key", "-public-key"}

// A lazyRegexp is compiled on first use. Most rules never need theirs.
type lazyRegexp struct {
	source   string
	compiled func() *regexp.Regexp
}

// UnmarshalText lets the TOML decoder fill in a lazyRegexp.
func (e *lazyRegexp) UnmarshalText(text []byte) error {
	e.source, e.compiled = string(text), compileLazily(string(text))
	return nil
}

func compileLazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func anyMatches(patterns []lazyRegexp, text string) bool {
	return slices.ContainsFunc(patterns, func(e lazyRegexp) bool { return e.compiled().MatchString(text) })
}

// A rule has the fields of a rule in Gitleaks' configuration. A rule without a Regex matches a whole file by its path.
type rule struct {
	ID, Description string
	Regex, Path     lazyRegexp
	SecretGroup     int
	Entropy         float64
	Keywords        []string
	Allowlists      []allowlist

	isGuess, spansLines bool
}

// An allowlist describes the false positives of a rule.
type allowlist struct {
	Description, Condition, RegexTarget string
	Paths, Regexes                      []lazyRegexp
	Stopwords                           []string
}

// allows reports whether a match in the file name is a false positive. Secret is the part of match that would be the secret.
func (a allowlist) allows(name, secret, match, line string) bool {
	target := secret
	switch a.RegexTarget {
	case "match":
		target = match
	case "line":
		target = line
	}
	if a.Condition == "AND" {
		return anyMatches(a.Paths, name) && anyMatches(a.Regexes, target)
	}
	lower := strings.ToLower(secret)
	hasStopword := slices.ContainsFunc(a.Stopwords, func(word string) bool { return strings.Contains(lower, word) })
	return hasStopword || anyMatches(a.Paths, name) || anyMatches(a.Regexes, target)
}

type keyword struct {
	text string // in lower case
	rule int    // index in ruleSet.Rules
}

func keywordPrefix(first, second byte) uint16 { return uint16(first)<<8 | uint16(second) }

type ruleSet struct {
	Title, MinVersion string
	Allowlist         allowlist // applies to all rules; its paths match dependencies, lock files and images
	Rules             []rule

	// These two fields are indexed by the first two bytes of a keyword. The array is a fast filter in front of the map.
	isKeywordPrefix [1 << 16]bool
	keywords        map[uint16][]keyword
}

var ruleCache struct {
	sync.Mutex
	rules weak.Pointer[ruleSet]
}

// loadRules returns the parsed rules. The cache is a weak pointer, so a long-running server does not keep them in memory between checks.
func loadRules() *ruleSet {
	ruleCache.Lock()
	defer ruleCache.Unlock()
	if set := ruleCache.rules.Value(); set != nil {
		return set
	}
	set := &ruleSet{keywords: map[uint16][]keyword{}}
	if err := toml.NewDecoder(strings.NewReader(gitleaks.DefaultConfig + extraRules)).DisallowUnknownFields().Decode(set); err != nil {
		panic(fmt.Sprint("the rules that are built in cannot be read: ", err))
	}
	set.Rules = slices.DeleteFunc(set.Rules, func(r rule) bool {
		return slices.ContainsFunc(publicRuleSuffixes, func(suffix string) bool { return strings.HasSuffix(r.ID, suffix) })
	})
	for i := range set.Rules {
		r := &set.Rules[i]
		r.isGuess = slices.Contains(guessRules, r.ID)
		r.spansLines = r.ID == privateKeyRule || r.ID == "kubernetes-secret-yaml" || strings.HasPrefix(r.ID, "curl-") || slices.Contains(r.Keywords, "akia")
		for _, text := range r.Keywords {
			text = strings.ToLower(text)
			prefix := keywordPrefix(text[0], text[1])
			set.isKeywordPrefix[prefix] = true
			set.keywords[prefix] = append(set.keywords[prefix], keyword{text, i})
		}
	}
	ruleCache.rules = weak.Make(set)
	return set
}

// These are the IDs of the rules that get special treatment.
const (
	privateKeyRule = "private-key"
	genericKeyRule = "generic-api-key"
)

// kindSpellings corrects the words that come from a rule's ID.
var kindSpellings = strings.NewReplacer("Aws", "AWS", "Gcp", "Google Cloud", "Github", "GitHub", "Gitlab", "GitLab", "Npm", "npm", "Jwt", "JWT", "Pkcs", "PKCS #",
	"Private key", "private key", "Generic api key", "key or a password", "Password in url", "password in a URL", " api ", " API ", " pat", " token")

// kind turns the rule's ID into a phrase, such as "an AWS access token".
func (r *rule) kind() Kind {
	words := kindSpellings.Replace(strings.ToUpper(r.ID[:1]) + strings.ReplaceAll(r.ID[1:], "-", " "))
	if strings.ContainsAny(words[:1], "AEIOn") { // The n is for "npm".
		return Kind("an " + words)
	}
	return Kind("a " + words)
}

// entropy returns the Shannon entropy of text, in bits per byte.
func entropy(text string) (bits float64) {
	var counts [256]float64
	for i := range len(text) {
		counts[text[i]]++
	}
	for _, count := range counts {
		if probability := count / float64(len(text)); count > 0 {
			bits -= probability * math.Log2(probability)
		}
	}
	return bits
}
