package inject

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errBrokenJSON = errors.New("holds JSON that is broken or not complete")
	errNoToken    = errors.New("holds no token")
)

// A signInFormat says where the JSON in which an agent keeps its sign-in has the
// token. Nothing else in it that is secret, such as a refresh token, is kept.
type signInFormat struct {
	Token   field              `yaml:"token"`
	Expires []field            `yaml:"expires"` // the first that is there counts
	Facts   map[string][]field `yaml:"facts"`
	Again   string             `yaml:"again"` // how to sign in again
}

// A signIn is what a source holds.
type signIn struct {
	token   secret
	expires time.Time // zero if it does not say
	facts   facts
}

// facts are the parts of a sign-in that are no secret, and that a sandbox may have.
type facts map[string]string

// plainFact keeps out what would not be safe in a header or a file, and is too
// short for a JWT.
var plainFact = regexp.MustCompile(`^[A-Za-z0-9_.:@-]{1,100}$`)

// wrappedJSON finds a sign-in that must not be sent whole, as if it were a token.
var wrappedJSON = regexp.MustCompile(`\{[\s\\n]*"`)

func (s signIn) expired(now time.Time) bool { return !s.expires.IsZero() && !now.Before(s.expires) }

// parse takes a sign-in in JSON, or its token alone. Its errors never repeat the input.
func (f signInFormat) parse(content []byte) (s signIn, err error) {
	document := trimDocument(content)
	if decoded, err := hex.DecodeString(string(document)); err == nil && isJSON(decoded) && json.Valid(decoded) {
		document = decoded // as the macOS Keychain prints text with a line break
	}
	token := string(document)
	switch {
	case isJSON(document):
		if token, err = f.tokenIn(document); err != nil {
			return signIn{}, err
		}
	case wrappedJSON.Match(document):
		return signIn{}, errors.New("holds JSON inside something else: give the sign-in as it is, or its token alone")
	default:
		document = f.Token.around(token)
	}
	if s.token, err = newSecret(token); err != nil {
		return signIn{}, err
	}

	s.expires, s.facts = unixTime(firstIn(document, f.Expires)), facts{}
	for name, fields := range f.Facts {
		if fact := firstIn(document, fields); plainFact.MatchString(fact) {
			s.facts[name] = fact
		}
	}
	return s, nil
}

func (f signInFormat) tokenIn(document []byte) (string, error) {
	if !json.Valid(document) {
		return "", errBrokenJSON
	}
	if token := f.Token.in(document); token != "" {
		return token, nil
	}
	profiles := builtIn().Profiles
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		if profiles[name].SignIn.Token.in(document) != "" {
			return "", fmt.Errorf("%w of this kind, but a sign-in for the profile %s", errNoToken, name)
		}
	}
	if f.Token == nil {
		return "", fmt.Errorf("%w, but JSON: give the credential alone", errNoToken)
	}
	return "", fmt.Errorf("%w in %s, as after signing out", errNoToken, strings.Join(f.Token, "."))
}

func isJSON(content []byte) bool { return bytes.HasPrefix(trimDocument(content), []byte("{")) }

// trimDocument drops the space around content, and reads it as its byte order mark
// says. PowerShell writes UTF-16.
func trimDocument(content []byte) []byte {
	content, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), content) // it replaces what it cannot decode
	return bytes.TrimSpace(content)
}

// unixTime reads seconds or milliseconds, which are easy to tell apart.
func unixTime(text string) time.Time {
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

// FindSignIn returns the name of a file in a home folder that holds an agent's
// real sign-in, or "" if there is none. It fails on a file that it cannot judge.
func FindSignIn(home fs.FS) (string, error) {
	files := builtIn().SignInFiles
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if found, err := holdsAny(home, name, files[name]); err != nil || found {
			return name, err
		}
		// The folder may be the agent's own, named by mistake. Or the file is another program's.
		if found, _ := holdsAny(home, path.Base(name), files[name]); found {
			return path.Base(name), nil
		}
	}
	return "", nil
}

func holdsAny(home fs.FS, name string, secrets []field) (bool, error) {
	content, err := fs.ReadFile(home, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	document := trimDocument(content)
	if len(document) > 0 && !json.Valid(document) {
		return false, fmt.Errorf("%s %w, so it may hold a real sign-in", name, errBrokenJSON)
	}
	return slices.ContainsFunc(secrets, func(secret field) bool {
		value := secret.in(document)
		return value != "" && !strings.HasPrefix(value, StandInPrefix)
	}), nil
}

// A field is the keys that lead to a value in a JSON document.
type field []string

func (f *field) UnmarshalText(text []byte) error {
	*f = strings.Split(string(text), " > ")
	return nil
}

// in returns the string or number at f, or "".
func (f field) in(document []byte) string {
	for _, key := range f {
		if text, ok := jsonString(document); ok {
			document = claimsOf(text)
		}
		var object map[string]json.RawMessage
		if json.Unmarshal(document, &object) != nil {
			return ""
		}
		document = object[key]
	}
	if text, ok := jsonString(document); ok {
		return text
	}
	var number json.Number
	_ = json.Unmarshal(document, &number) // anything else leaves it empty
	return number.String()
}

// around returns a document that has only text, at f.
func (f field) around(text string) []byte {
	document := quoteJSON(text)
	for _, key := range slices.Backward(f) {
		document = "{" + quoteJSON(key) + ":" + document + "}"
	}
	return []byte(document)
}

func firstIn(document []byte, fields []field) string {
	for _, f := range fields {
		if value := f.in(document); value != "" {
			return value
		}
	}
	return ""
}

func jsonString(value []byte) (text string, ok bool) {
	err := json.Unmarshal(value, &text)
	return text, err == nil
}

// claimsOf returns the claims of a JWT, or nil. They come from the user's own
// source, so the signature is of no interest.
func claimsOf(token string) []byte {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	claims, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	return claims
}
