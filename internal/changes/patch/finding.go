package patch

import (
	"fmt"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// A Finding is about one file, or with no path about the whole.
type Finding struct {
	Path   string `json:"path"`
	Why    string `json:"why"`
	Line   int    `json:"line,omitempty" doc:"In the file as it would be, from 1"`
	Kind   string `json:"kind,omitempty" doc:"Of a secret: the rule that found it, such as aws-access-token"`
	Masked string `json:"masked,omitempty" doc:"Of a secret: its first few characters"`
}

func (f Finding) String() string {
	text := f.Why
	if f.Masked != "" {
		text += " (" + f.Masked + ")"
	}
	switch {
	case f.Path == "":
		return text
	case f.Line > 0:
		return fmt.Sprintf("%s:%d: %s", f.Path, f.Line, text)
	}
	return f.Path + ": " + text
}

func (r *Report) refuse(path, why string) {
	r.Refused = append(r.Refused, Finding{Path: secrets.Redact(path), Why: secrets.Redact(why)})
}
