package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"
)

// A table is a JSON object, a TOML table or a YAML mapping.
type table = map[string]any

// documentReader returns a reader that parses a structured file and passes it to read. For an empty file, read gets nil.
func documentReader(parse func(string) (table, error), read func(*summary, table)) reader {
	return func(s *summary, text string) {
		if strings.TrimSpace(text) == "" {
			read(s, nil)
		} else if document, err := parse(text); err == nil {
			read(s, document)
		} else {
			s.broken = true
		}
	}
}

// parseJSON keeps the last of two equal keys, as npm and Composer do.
func parseJSON(text string) (document table, _ error) {
	err := json.Unmarshal([]byte(text), &document)
	return document, err
}

func parseTOML(text string) (document table, _ error) {
	err := toml.Unmarshal([]byte(text), &document)
	return document, err
}

// parseYAML returns the first document, with each later one added under a key of its own. The lock files of pnpm can have two documents.
func parseYAML(text string) (table, error) {
	first := table{}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for i := 0; ; i++ {
		var document table
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return first, nil
		case err != nil:
			return nil, err
		case i == 0 && document != nil:
			first = document
		default:
			first[fmt.Sprint("document ", i)] = document
		}
	}
}

// lookup returns the value at a path of keys, or nil.
func lookup(value any, keys ...string) any {
	for _, key := range keys {
		value = asTable(value)[key]
	}
	return value
}

// asTable returns nil if value is not a table.
func asTable(value any) table {
	if mixed, ok := value.(map[any]any); ok { // In YAML, a key can be a number.
		t := table{}
		for key, v := range mixed {
			t[fmt.Sprint(key)] = v
		}
		return t
	}
	t, _ := value.(table)
	return t
}

// asStrings returns the strings in a value that is a string or a list of strings.
func asStrings(value any) (values []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			values = append(values, asStrings(item)...)
		}
	}
	return values
}

// watch records the value at a path of keys as an effect, if there is such a value. Why completes the sentence "its KEY …".
func (s *summary) watch(document table, why string, keys ...string) {
	if value := lookup(document, keys...); value != nil {
		s.effects[effect{"its " + strings.Join(keys, ".") + " " + why, keys[len(keys)-1]}] = fmt.Sprintf("%#v", value)
	}
}
