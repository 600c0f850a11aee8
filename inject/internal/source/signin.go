package source

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandstile/sandstile/inject/internal/mask"
)

var (
	errInvalidJSON = errors.New("holds JSON that is broken or not complete")
	errNoToken     = errors.New("holds no token")
)

var (
	// safeMetadata matches values that are safe in a header and in a file, and too short to be a JWT.
	safeMetadata = regexp.MustCompile(`^[A-Za-z0-9_.:@-]{1,100}$`)
	// embeddedJSON finds a JSON object inside other text. Such text may be a whole sign-in, which
	// must not be sent as if it were a token.
	embeddedJSON = regexp.MustCompile(`\{[\s\\n]*"`)
	// leadingComments matches the lines with which Copilot CLI starts its JSON files.
	leadingComments = regexp.MustCompile(`^(//.*\n\s*)+`)
	// shellSyntax matches what users often paste along with a token. No AI provider's token has it.
	shellSyntax = regexp.MustCompile(`["' ]|^[A-Z_]+=.`)
)

// A SignIn is the parsed content of a source. Other secrets in the source, such as a refresh
// token, are not kept.
type SignIn struct {
	Token Secret
	// KeyID is set if the token is not sent, but is the key that signs requests. SessionToken is sent with
	// the signature of a temporary key.
	KeyID, SessionToken Secret
	// User is set if the token is sent as this user's password in Basic authentication.
	User string
	// Expires is zero if the source does not say when the token expires.
	Expires time.Time
	// Metadata holds values that are not secret and that a sandbox may see, such as the plan.
	Metadata map[string]string

	// fetch is set if the token must never be sent, because it is a key with which tokens are fetched.
	fetch Fetcher
}

// secrets returns all that must be masked.
func (s SignIn) secrets() []string {
	return []string{s.Token.Reveal(), s.KeyID.Reveal(), s.SessionToken.Reveal()}
}

// Expired reports whether the token has expired by now.
func (s SignIn) Expired(now time.Time) bool { return !s.Expires.IsZero() && !now.Before(s.Expires) }

// A Layout says where the parts of a [SignIn] are in the JSON document that an agent writes.
// Where it lists several paths, the first one that has a value counts.
type Layout struct {
	Token    JSONPath              `yaml:"token"`
	Expires  []JSONPath            `yaml:"expires"`
	Metadata map[string][]JSONPath `yaml:"metadata"`
	Client   Client                `yaml:"client"`
}

// A Parser turns the content of one credential's source into a [SignIn].
type Parser struct {
	// Layout is zero if the source must hold a bare token.
	Layout Layout
	// TokenPaths has the token's path for each built-in profile, by name. It lets an error say
	// which profile a sign-in belongs to.
	TokenPaths map[string]JSONPath
	// RejectShellSyntax refuses a token with quotes, spaces or a leading NAME=.
	RejectShellSyntax bool
	// User becomes [SignIn.User].
	User string
	// ReadKey, if set, takes the place of Layout. It returns how to fetch tokens with the key in a JSON
	// document, and the part of that key which must be masked.
	ReadKey func(document []byte) (secret string, _ Fetcher, _ error)
	// Fetch is set for a credential that has no source to read.
	Fetch Fetcher
}

// Parse accepts a sign-in in JSON or a bare token.
func (p Parser) Parse(content []byte) (SignIn, error) {
	document := decodeText(content)
	// The macOS Keychain prints a value in hex if the value has a line break.
	if decoded, err := hex.DecodeString(string(document)); err == nil && looksLikeJSON(decoded) && json.Valid(decoded) {
		document = decoded
	}

	if looksLikeJSON(document) && p.ReadKey != nil && json.Valid(document) {
		return p.parseKey(document)
	}
	if looksLikeJSON(document) {
		token, err := p.findToken(document)
		if err != nil {
			return SignIn{}, err
		}
		return p.newSignIn(token, document)
	}
	if embeddedJSON.Match(document) {
		return SignIn{}, errors.New("holds JSON inside something else: give the sign-in as it is, or its token alone")
	}
	// A bare token may be a JWT, whose claims the layout's other paths lead into.
	token := string(document)
	return p.newSignIn(token, p.Layout.Token.documentWith(token))
}

func (p Parser) parseKey(document []byte) (SignIn, error) {
	raw, fetch, err := p.ReadKey(document)
	if err != nil {
		return SignIn{}, err
	}
	secret, err := newSecret(raw)
	return SignIn{Token: secret, fetch: fetch}, err
}

func (p Parser) findToken(document []byte) (string, error) {
	if !json.Valid(document) {
		return "", errInvalidJSON
	}
	if token := p.Layout.Token.lookup(document); token != "" {
		return token, nil
	}
	for _, profile := range slices.Sorted(maps.Keys(p.TokenPaths)) {
		if p.TokenPaths[profile].lookup(document) != "" {
			return "", fmt.Errorf("%w of this kind, but a sign-in for the profile %s", errNoToken, profile)
		}
	}
	if p.Layout.Token == nil {
		return "", fmt.Errorf("%w, but JSON: give the credential alone", errNoToken)
	}
	return "", fmt.Errorf("%w in %s, as after signing out", errNoToken, strings.Join(p.Layout.Token, "."))
}

func (p Parser) newSignIn(token string, document []byte) (SignIn, error) {
	secret, err := newSecret(token)
	if err != nil {
		return SignIn{}, err
	}
	if p.RejectShellSyntax && shellSyntax.MatchString(secret.Reveal()) {
		return SignIn{}, errors.New("must hold the token alone, with no quotes, spaces or NAME= before it")
	}
	signIn := SignIn{
		Token:    secret,
		User:     p.User,
		Expires:  parseUnixTime(lookupFirst(document, p.Layout.Expires)),
		Metadata: map[string]string{},
	}
	for name, paths := range p.Layout.Metadata {
		if value := lookupFirst(document, paths); safeMetadata.MatchString(value) {
			signIn.Metadata[name] = value
		}
	}
	return signIn, nil
}

// FileHasSecret reports whether the named JSON file has a value other than a stand-in at one of
// the paths. A file that is missing or empty has none, and invalid JSON is an error.
func FileHasSecret(fsys fs.FS, name string, paths []JSONPath) (bool, error) {
	content, err := fs.ReadFile(fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	document := leadingComments.ReplaceAll(decodeText(content), nil)
	if len(document) > 0 && !json.Valid(document) {
		return false, fmt.Errorf("%s %w, so it may hold a real sign-in", name, errInvalidJSON)
	}
	return slices.ContainsFunc(paths, func(path JSONPath) bool {
		return slices.ContainsFunc(path.lookupAll(document), func(value string) bool { return value != "" && !standIn.MatchString(value) })
	}), nil
}

func looksLikeJSON(content []byte) bool { return bytes.HasPrefix(decodeText(content), []byte("{")) }

// decodeText converts content to UTF-8 as its byte order mark says, because PowerShell writes
// UTF-16, and trims the white space around it.
func decodeText(content []byte) []byte {
	// The decoder replaces invalid input instead of failing.
	content, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return bytes.TrimSpace(content)
}

// parseUnixTime accepts seconds or milliseconds, and tells them apart by their magnitude. It
// returns the zero time for any other text.
func parseUnixTime(text string) time.Time {
	const year1973InMilliseconds, year9999InMilliseconds = 1e11, 2.5e14
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && 0 < n && n < year1973InMilliseconds:
		return time.Unix(int64(n), 0)
	case err == nil && 0 < n && n < year9999InMilliseconds:
		return time.UnixMilli(int64(n))
	}
	return time.Time{}
}

// MinSecretLength is the length below which a token is taken for a placeholder, such as "x". Once a
// real token has replaced a placeholder, masking the placeholder would only garble replies.
const MinSecretLength = 8

// A Value is the result of one successful read of a source. It never changes.
type Value struct {
	SignIn
	// Masker hides the token and the previous token, which a provider may still quote.
	Masker *mask.Masker

	previous Secret // zero if there is none
}

// newValue returns the value that follows old, which is nil after the first read.
func newValue(signIn SignIn, old *Value) *Value {
	v := &Value{SignIn: signIn}
	if old != nil && old.Token.equal(v.Token) {
		v.previous, v.Masker = old.previous, old.Masker
		return v
	}
	if old != nil {
		v.previous = old.Token
		// A placeholder, or a file that was read half written, must not displace a real token.
		halfWritten := old.Token.isTruncationOf(v.Token) && old.previous.Reveal() != ""
		if halfWritten || len(old.Token.Reveal()) < MinSecretLength {
			v.previous = old.previous
		}
	}
	v.Masker = mask.NewWithUser(v.User, v.Token.Reveal(), v.previous.Reveal())
	return v
}
