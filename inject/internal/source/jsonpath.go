package source

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

// A JSONPath lists the keys that lead to a value in a JSON document. Where the path meets a string
// before its end, it reads the string as a JWT and continues in the claims.
type JSONPath []string

// UnmarshalText parses a path such as "tokens > access_token > exp".
func (p *JSONPath) UnmarshalText(text []byte) error {
	*p = strings.Split(string(text), " > ")
	return nil
}

// lookup returns the string or number at p, or "".
func (p JSONPath) lookup(document []byte) string {
	for _, key := range p {
		if text, ok := jsonString(document); ok {
			document = jwtClaims(text)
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
	_ = json.Unmarshal(document, &number) // A value of any other type leaves number empty.
	return number.String()
}

// lookupAll is like lookup, but the key * stands for every key of an object.
func (p JSONPath) lookupAll(document []byte) (values []string) {
	if !slices.Contains(p, "*") {
		return []string{p.lookup(document)}
	}
	var object map[string]json.RawMessage
	_ = json.Unmarshal(document, &object) // Any other value has no keys.
	for key, member := range object {
		if p[0] == "*" || p[0] == key {
			values = append(values, p[1:].lookupAll(member)...)
		}
	}
	return values
}

// documentWith returns a JSON document whose only value is text, at p.
func (p JSONPath) documentWith(text string) []byte {
	document, _ := json.Marshal(text) // Marshalling a string or a map of valid JSON cannot fail.
	for _, key := range slices.Backward(p) {
		document, _ = json.Marshal(map[string]json.RawMessage{key: document})
	}
	return document
}

// lookupFirst returns the value at the first of the paths that has one, or "".
func lookupFirst(document []byte, paths []JSONPath) string {
	for _, path := range paths {
		if value := path.lookup(document); value != "" {
			return value
		}
	}
	return ""
}

func jsonString(value []byte) (text string, ok bool) {
	err := json.Unmarshal(value, &text)
	return text, err == nil
}

// jwtClaims returns the claims of a JWT, or nil. It does not verify the signature, because the
// token comes from the user's own source.
func jwtClaims(token string) []byte {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	claims, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	return claims
}
