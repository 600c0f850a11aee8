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

// A table is an object of JSON, a table of TOML or a mapping of YAML.
type table = map[string]any

// parsed makes a reader of a format's parser.
func parsed(parse func(string) (table, error), read func(*summary, table)) reader {
	return func(s *summary, text string) (err error) {
		var document table
		if strings.TrimSpace(text) != "" {
			document, err = parse(text)
		}
		if err == nil {
			read(s, document)
		}
		return err
	}
}

// parseJSON takes the last of two keys that are the same, as npm and Composer do.
func parseJSON(text string) (document table, _ error) {
	err := json.Unmarshal([]byte(text), &document)
	return document, err
}

func parseTOML(text string) (document table, _ error) {
	err := toml.Unmarshal([]byte(text), &document)
	return document, err
}

// parseYAML puts any later document under a key of the first. Lock files of pnpm can have two.
func parseYAML(text string) (table, error) {
	first := table{}
	for decoder, i := yaml.NewDecoder(strings.NewReader(text)), 0; ; i++ {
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

// at returns the value below those keys, or nil.
func at(value any, keys ...string) any {
	for _, key := range keys {
		value = tableOf(value)[key]
	}
	return value
}

// tableOf returns nil for any other value.
func tableOf(value any) table {
	if mixed, ok := value.(map[any]any); ok { // in YAML a key can be a number
		t := table{}
		for key, v := range mixed {
			t[fmt.Sprint(key)] = v
		}
		return t
	}
	t, _ := value.(table)
	return t
}

// textsOf takes a text, or a list of them.
func textsOf(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			texts = append(texts, textsOf(item)...)
		}
	}
	return texts
}

// watch notes the value below those keys, if there is one. Why completes "its KEY".
func (s *summary) watch(document table, why string, keys ...string) {
	if value := at(document, keys...); value != nil {
		s.effects[effect{"its " + strings.Join(keys, ".") + " " + why, keys[len(keys)-1]}] = fmt.Sprintf("%#v", value)
	}
}
