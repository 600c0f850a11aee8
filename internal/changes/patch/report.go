package patch

import (
	"fmt"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// A Report says what a proposal would do in one repository, and what the check has found there.
type Report struct {
	Name      string          `json:"name"`
	Folder    string          `json:"folder"`
	Summary   string          `json:"summary,omitempty" doc:"A sentence that says what would be done"`
	Notes     []string        `json:"notes,omitempty"`
	Files     []diffview.File `json:"files,omitempty"`
	Refused   []Finding       `json:"refused,omitempty" doc:"Changes that cannot be accepted. If there are any, the proposal cannot be applied or pushed"`
	Sensitive []Finding       `json:"sensitive,omitempty" doc:"Changes to files that run by themselves"`
	Secrets   []Finding       `json:"secrets,omitempty" doc:"New text that looks like a secret. The diffs show it masked"`
	Excluded  []string        `json:"excluded,omitempty" doc:"The files that are left out. Their changes stay stored"`
	Undone    []Finding       `json:"undone,omitempty" doc:"The files in which an apply would delete uncommitted work of the user's"`
	Unpushed  []Commit        `json:"unpushed,omitempty" doc:"The user's own commits that would be pushed too"`
	Merged    []Commit        `json:"merged,omitempty" doc:"The parents of the pushed commit after the first"`
}

// A Commit is a commit in the user's repository.
type Commit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
}

// A Finding is something that the check has found in one file. If Path is empty, it concerns the changes as a whole.
type Finding struct {
	Path   string `json:"path"`
	Why    string `json:"why"`
	Line   int    `json:"line,omitempty" doc:"The line in the changed file, counted from 1"`
	Kind   string `json:"kind,omitempty" doc:"For a secret, the rule that found it, such as aws-access-token"`
	Masked string `json:"masked,omitempty" doc:"For a secret, its first few characters"`
}

// String returns the finding in the form "path:line: why (masked)", without the parts that it lacks.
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

func (r *Report) isRefused() bool { return len(r.Refused) > 0 }

func (r *Report) addNote(note string) { r.Notes = append(r.Notes, note) }

// markFilesNeedingConsent sets NeedsConsent on each file that has a finding which the user can accept.
func (r *Report) markFilesNeedingConsent() {
	paths := map[string]bool{}
	for _, finding := range slices.Concat(r.Sensitive, r.Secrets, r.Undone) {
		if finding.Path != "" {
			paths[finding.Path] = true
		}
	}
	for i, f := range r.Files {
		r.Files[i].NeedsConsent = paths[f.Path] || paths[f.OldPath]
	}
}
