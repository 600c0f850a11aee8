package home

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// MergeJSON adds the keys and list items of ours that the existing JSON object lacks. It changes
// no existing value, and keeps the comment lines that some agents put before the object.
func MergeJSON(existing, ours []byte) ([]byte, error) {
	existing = bytes.TrimPrefix(existing, []byte(byteOrderMark))
	comments := leadingComments.Find(existing)
	var object map[string]json.RawMessage
	if err := json.Unmarshal(existing[len(comments):], &object); err != nil || object == nil {
		return nil, errors.New("it is no JSON object; mend it, or move it away")
	}
	merged, changed := mergeJSON(existing[len(comments):], ours)
	if !changed {
		return existing, nil
	}
	// The result is not indented, because that could multiply the size of a deeply nested file.
	return slices.Concat(comments, merged, []byte("\n")), nil
}

var leadingComments = regexp.MustCompile(`^(//.*\n)*`)

func mergeJSON(existing, ours json.RawMessage) (merged json.RawMessage, changed bool) {
	var existingObject, ourObject map[string]json.RawMessage
	var existingList, ourList []json.RawMessage
	switch {
	case existing == nil, string(existing) == "null":
		return ours, true
	case json.Unmarshal(existing, &existingObject) == nil && json.Unmarshal(ours, &ourObject) == nil:
		for key, value := range ourObject {
			if value, added := mergeJSON(existingObject[key], value); added {
				existingObject[key], changed = value, true
			}
		}
		// Marshal cannot fail on values that were just parsed.
		merged, _ = json.Marshal(existingObject)
	case json.Unmarshal(existing, &existingList) == nil && json.Unmarshal(ours, &ourList) == nil:
		for _, item := range ourList {
			if !slices.ContainsFunc(existingList, func(other json.RawMessage) bool { return bytes.Equal(other, item) }) {
				existingList, changed = append(existingList, item), true
			}
		}
		merged, _ = json.Marshal(existingList)
	}
	return merged, changed
}

const (
	byteOrderMark = "\uFEFF"
	maxTOMLSize   = 64 << 10 // The parser's time is quadratic in the number of keys.
)

// A tomlTable is a parsed TOML document or table.
type tomlTable = map[string]any

// mergeTOMLFile adds the settings of ours that the existing file lacks. It edits the text, so that
// comments and order are kept. Each line of ours must be a table header or a single setting.
func mergeTOMLFile(existing, ours []byte) ([]byte, error) {
	if len(existing) > maxTOMLSize {
		return nil, fmt.Errorf("it is larger than %d KiB; shorten it, or move it away", maxTOMLSize>>10)
	}
	text, header := strings.TrimPrefix(string(existing), byteOrderMark), ""
	bom := existing[:len(existing)-len(text)]
	if err := toml.Unmarshal([]byte(text), new(tomlTable)); err != nil {
		return nil, fmt.Errorf("it is not valid TOML%s; mend it, or move it away", tomlErrorLine(err))
	}
	for line := range strings.Lines(string(ours)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			header = line
			continue
		}
		var setting tomlTable
		if err := toml.Unmarshal([]byte(header+"\n"+line), &setting); err != nil {
			return nil, err
		}
		candidates := candidateEdits(text, header, line)
		i := slices.IndexFunc(candidates, func(edit string) bool {
			var edited tomlTable
			return toml.Unmarshal([]byte(edit), &edited) == nil && hasKeys(edited, setting)
		})
		if i < 0 {
			return nil, fmt.Errorf("there is no place for `%s` under %s; add that yourself", line, header)
		}
		text = candidates[i]
	}
	return slices.Concat(bom, []byte(text)), nil
}

// candidateEdits returns text unchanged, followed by versions with line inserted at each place where
// it might belong. The caller parses them to find the first that is right.
func candidateEdits(text, header, line string) []string {
	end := "\n"
	if strings.Contains(text, "\r\n") {
		end = "\r\n"
	}
	if header == "" {
		return []string{text, line + end + text}
	}
	candidates := []string{text}
	for _, i := range []int{strings.Index(text, header), strings.LastIndex(text, header)} {
		if i >= 0 {
			found, rest, _ := strings.Cut(text[i:], end)
			candidates = append(candidates, text[:i]+found+end+line+end+rest)
		}
	}
	return append(candidates,
		strings.TrimRight(text, "\r\n")+end+end+header+end+line+end,
		strings.Trim(header, "[]")+"."+line+end+text)
}

// hasKeys reports whether document sets every key in wanted, to any value.
func hasKeys(document, wanted tomlTable) bool {
	for key, value := range wanted {
		found, ok := document[key]
		inner, nested := found.(tomlTable)
		innerWanted, _ := value.(tomlTable)
		if !ok || nested && !hasKeys(inner, innerWanted) {
			return false
		}
	}
	return true
}

// tomlErrorLine describes where a parse error is. It leaves out the library's message, which may quote
// a secret.
func tomlErrorLine(err error) string {
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decodeErr.Position()
		return fmt.Sprint(" in line ", line)
	}
	return ""
}
