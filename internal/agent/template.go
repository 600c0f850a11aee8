package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// These values exist only in one part of a definition.
const (
	repositoryValue = "repository"
	taskValue       = "task"
)

// reference matches ${name}, and the escape for a literal ${. Any other dollar sign is text, as in "$schema".
var reference = regexp.MustCompile(`\$\$\{|\$\{([^}]*)\}`)

// values has what the references in a template stand for, by name.
type values map[string]string

func (v values) expand(template string) string {
	return reference.ReplaceAllStringFunc(template, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name, asJSON := strings.CutSuffix(match[len("${"):len(match)-1], ":json")
		if !asJSON {
			return v[name]
		}
		quoted, _ := json.Marshal(v[name]) // A string always encodes.
		return string(quoted)
	})
}

// check refuses a template that names an unknown value, or that must give JSON and does not.
func (v values) check(template string, isJSON bool) error {
	for _, match := range reference.FindAllStringSubmatch(template, -1) {
		if _, known := v[strings.TrimSuffix(match[1], ":json")]; !known && match[0] != "$${" {
			return fmt.Errorf("%+.40q is none of the values here, which are %s; write $${ for a plain ${", match[0], strings.Join(slices.Sorted(maps.Keys(v)), ", "))
		}
	}
	if isJSON && !json.Valid([]byte(v.expand(template))) {
		return errors.New("it is not valid JSON; a value becomes a JSON string if it is written like ${stand_in:json}")
	}
	return nil
}
