package home

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// addJSON adds the keys and list items that theirs lacks. It changes no value.
func addJSON(theirs, ours []byte) ([]byte, error) {
	theirs = bytes.TrimPrefix(theirs, []byte(byteOrderMark))
	if object := (map[string]json.RawMessage{}); json.Unmarshal(theirs, &object) != nil || object == nil {
		return nil, errors.New("it is no JSON object; mend it, or move it away")
	}
	merged, changed := mergeJSON(theirs, ours)
	if !changed {
		return theirs, nil
	}
	return append(merged, '\n'), nil // not indented, which could multiply its size
}

func mergeJSON(theirs, ours json.RawMessage) (merged json.RawMessage, changed bool) {
	var theirObject, ourObject map[string]json.RawMessage
	var theirList, ourList []json.RawMessage
	switch {
	case theirs == nil, string(theirs) == "null":
		return ours, true
	case json.Unmarshal(theirs, &theirObject) == nil && json.Unmarshal(ours, &ourObject) == nil:
		for key, value := range ourObject {
			if value, added := mergeJSON(theirObject[key], value); added {
				theirObject[key], changed = value, true
			}
		}
		merged, _ = json.Marshal(theirObject) // all of it has just been parsed
	case json.Unmarshal(theirs, &theirList) == nil && json.Unmarshal(ours, &ourList) == nil:
		for _, item := range ourList {
			if !slices.ContainsFunc(theirList, func(has json.RawMessage) bool { return bytes.Equal(has, item) }) {
				theirList, changed = append(theirList, item), true
			}
		}
		merged, _ = json.Marshal(theirList)
	}
	return merged, changed
}

const (
	byteOrderMark = "\uFEFF"
	maxTOMLSize   = 64 << 10 // the parser's time grows with the square of the keys
)

// A table is a parsed TOML document, in the library's form.
type table = map[string]any

// addTOML adds the settings that theirs lacks. It edits the text, to keep comments
// and order. In ours, each line is a table's header or one setting.
func addTOML(theirs, ours []byte) ([]byte, error) {
	if len(theirs) > maxTOMLSize {
		return nil, fmt.Errorf("it is larger than %d KiB; shorten it, or move it away", maxTOMLSize>>10)
	}
	text, header := strings.TrimPrefix(string(theirs), byteOrderMark), ""
	mark := theirs[:len(theirs)-len(text)]
	if err := toml.Unmarshal([]byte(text), new(table)); err != nil {
		return nil, fmt.Errorf("it is not valid TOML%s; mend it, or move it away", whereInTOML(err))
	}
	for line := range strings.Lines(string(ours)) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			header = line
			continue
		}
		var setting table
		if err := toml.Unmarshal([]byte(header+"\n"+line), &setting); err != nil {
			return nil, err
		}
		edits := placesFor(text, header, line)
		i := slices.IndexFunc(edits, func(edit string) bool {
			var edited table
			return toml.Unmarshal([]byte(edit), &edited) == nil && hasKeys(edited, setting)
		})
		if i < 0 {
			return nil, fmt.Errorf("there is no place for `%s` under %s; add that yourself", line, header)
		}
		text = edits[i]
	}
	return slices.Concat(mark, []byte(text)), nil
}

// placesFor returns text as it is, and then with line put in each place where it
// might belong. The parser tells which is right.
func placesFor(text, header, line string) []string {
	end := "\n"
	if strings.Contains(text, "\r\n") {
		end = "\r\n"
	}
	if header == "" {
		return []string{text, line + end + text}
	}
	edits := []string{text}
	for _, i := range []int{strings.Index(text, header), strings.LastIndex(text, header)} {
		if i >= 0 {
			found, rest, _ := strings.Cut(text[i:], end)
			edits = append(edits, text[:i]+found+end+line+end+rest)
		}
	}
	return append(edits,
		strings.TrimRight(text, "\r\n")+end+end+header+end+line+end,
		strings.Trim(header, "[]")+"."+line+end+text)
}

// hasKeys reports whether document says something, whatever, about all in wanted.
func hasKeys(document, wanted table) bool {
	for key, value := range wanted {
		has, ok := document[key]
		inner, nested := has.(table)
		if innerWanted, _ := value.(table); !ok || nested && !hasKeys(inner, innerWanted) {
			return false
		}
	}
	return true
}

// whereInTOML leaves out the library's message, which may quote a secret.
func whereInTOML(err error) string {
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decodeErr.Position()
		return fmt.Sprint(" in line ", line)
	}
	return ""
}
