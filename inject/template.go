package inject

import (
	"encoding/base64"
	"os"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// A template is text from a profile in which ${name} stands for a value, and ${name:json} for
// that value as JSON. A template has no access to a real credential.
//
// It does not use text/template, because that package stops the linker from removing unused methods
// anywhere in the program.
type template string

type templateData struct {
	standIn  string
	metadata map[string]string // from the sign-in
	values   map[string]string // from the definition
}

// standInTailLength is how many trailing characters of a key Claude Code stores to remember that the
// user has approved the key.
const standInTailLength = 20

func (d templateData) lookup(name string) string {
	switch name {
	case "stand_in":
		return d.standIn
	case "stand_in_tail":
		return d.standIn[max(0, len(d.standIn)-standInTailLength):]
	case "account", "plan", "tier":
		return d.metadata[name]
	case "base_url", "region", "project":
		return d.values[name]
	case "id_token": // This is an unsigned JWT that states only the plan.
		claims := `{"https://api.openai.com/auth":{"chatgpt_plan_type":` + jsonStringOrNull(d.metadata["plan"]) + "}}"
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".x"
	}
	panic("inject: a profile has the unknown name " + name)
}

func (t template) expand(data templateData) string {
	return os.Expand(string(t), func(name string) string {
		if name, asJSON := strings.CutSuffix(name, ":json"); asJSON {
			return jsonStringOrNull(data.lookup(name))
		}
		return data.lookup(name)
	})
}

func (t template) containsStandIn() bool {
	return strings.Contains(t.expand(templateData{standIn: StandInPrefix}), StandInPrefix)
}

func jsonStringOrNull(text string) string {
	if text == "" {
		return "null"
	}
	return model.QuoteJSON(text)
}
