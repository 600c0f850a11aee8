package inject

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	texttemplate "text/template"
)

// A template is text of a profile. It never sees a real value.
type template string

type templateData struct {
	StandIn string
	Facts   facts
}

var templateFunctions = texttemplate.FuncMap{
	// json quotes text, and writes null for none.
	"json": func(text string) string {
		if text == "" {
			return "null"
		}
		return quoteJSON(text)
	},
	// jwt wraps claims in a token that nobody has signed.
	"jwt": func(claims string) string {
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".x"
	},
	"tail": func(n int, text string) string { return text[max(0, len(text)-n):] },
}

func (t template) fill(data templateData) string {
	var text strings.Builder
	parsed := texttemplate.Must(texttemplate.New("").Funcs(templateFunctions).Option("missingkey=zero").Parse(string(t)))
	if err := parsed.Execute(&text, data); err != nil {
		panic(fmt.Sprintf("inject: profiles.yaml: %v", err))
	}
	return text.String()
}

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}

func (t template) hasStandIn() bool {
	return strings.Contains(t.fill(templateData{StandIn: StandInPrefix}), StandInPrefix)
}
