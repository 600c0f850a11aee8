package inject

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"strings"
)

// A template is text of a profile, in which ${name} stands for a value, and ${name:json}
// for that value in JSON. It never sees a real value.
//
// It is no text/template, because that package keeps the linker from dropping unused
// methods anywhere in a program.
type template string

type templateData struct {
	StandIn string
	Facts   facts
}

// standInTail is how much of a key Claude Code keeps, to know that it was approved.
const standInTail = 20

func (d templateData) value(name string) string {
	switch name {
	case "stand_in":
		return d.StandIn
	case "stand_in_tail":
		return d.StandIn[max(0, len(d.StandIn)-standInTail):]
	case "account", "plan", "tier":
		return d.Facts[name]
	case "id_token": // a JWT that nobody has signed
		claims := `{"https://api.openai.com/auth":{"chatgpt_plan_type":` + quoteOrNull(d.Facts["plan"]) + "}}"
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".x"
	}
	panic("inject: profiles.yaml has the unknown name " + name)
}

func (t template) fill(data templateData) string {
	return os.Expand(string(t), func(name string) string {
		if name, inJSON := strings.CutSuffix(name, ":json"); inJSON {
			return quoteOrNull(data.value(name))
		}
		return data.value(name)
	})
}

func quoteOrNull(text string) string {
	if text == "" {
		return "null"
	}
	return quoteJSON(text)
}

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}

func (t template) hasStandIn() bool {
	return strings.Contains(t.fill(templateData{StandIn: StandInPrefix}), StandInPrefix)
}
