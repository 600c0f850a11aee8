package patch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// A Report is what would be done in one repository, and what the check has found.
type Report struct {
	Name      string    `json:"name"`
	Folder    string    `json:"folder"`
	Summary   string    `json:"summary,omitempty" doc:"What would be done, in a sentence"`
	Notes     []string  `json:"notes,omitempty"`
	Files     []File    `json:"files,omitempty"`
	Refused   []Finding `json:"refused,omitempty" doc:"With any, the proposal's action cannot be done"`
	Sensitive []Finding `json:"sensitive,omitempty" doc:"Changes to what runs by itself"`
	Secrets   []Finding `json:"secrets,omitempty" doc:"New text that looks like a secret. The diffs have it masked"`
	Excluded  []string  `json:"excluded,omitempty" doc:"The files that are left out, and stay kept"`
	Undone    []Finding `json:"undone,omitempty" doc:"Where an apply would delete uncommitted work of the user's"`
	Unpushed  []Commit  `json:"unpushed,omitempty" doc:"The user's own, which would go along"`
	Merged    []Commit  `json:"merged,omitempty" doc:"The further parents of the commit"`

	holdsSecret bool         // so that none of its text is shown
	accepted    *secrets.Set // the secrets that the user has let in, which no finding may repeat
	maskedFrom  string       // the tree that the diffs start from, if it has one of those masked
}

// A Commit is one in the user's repository.
type Commit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
}

// A File is one that changes.
type File struct {
	Path    string `json:"path"`
	Was     string `json:"was,omitempty" doc:"Its path before a rename"`
	Status  Status `json:"status" enum:"added,changed,deleted,renamed"`
	Binary  bool   `json:"binary"`
	Added   int    `json:"added" doc:"Lines"`
	Removed int    `json:"removed"`
	Diff    string `json:"diff"`
	Cut     bool   `json:"cut" doc:"Not all of its diff is here. The proposal's diff call has all"`

	NeedsConsent bool   `json:"needs_consent,omitempty" doc:"A finding that can be accepted is about it"`
	Version      string `json:"version" doc:"It changes whenever the sandbox's copy of the file does, and is the same for every action"`

	was, now entry
}

// A Status is what becomes of a file.
type Status string

var statuses = map[byte]Status{'A': "added", 'M': "changed", 'T': "changed", 'D': "deleted", 'R': "renamed"}

func (p *part) diffCall(options ...string) []string {
	return slices.Concat([]string{"diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv"}, options, []string{cmp.Or(p.maskedFrom, p.from), p.shown()})
}

func (p *part) listFiles(ctx context.Context) error {
	if p.holdsSecret {
		return nil
	}
	records, err := p.scratch.List(ctx, p.diffCall("-z", "--raw", "--numstat")...)
	if err != nil {
		return err
	}
	end, err := p.scratch.entries(ctx, p.end)
	if err != nil {
		return err
	}
	pop := func() (record string) {
		record, records = records[0], records[1:]
		return record
	}
	for len(records) > 0 && strings.HasPrefix(records[0], ":") {
		raw := strings.Fields(strings.TrimPrefix(pop(), ":"))
		letter := raw[4][0]
		file := File{Status: statuses[letter], Path: pop(), was: entry{git.Mode(raw[0]), raw[2]}, now: entry{git.Mode(raw[1]), raw[3]}}
		if letter == 'R' {
			file.Was, file.Path = file.Path, pop()
		}
		file.Version = string(end[file.Path].mode) + ":" + end[file.Path].id
		p.Files = append(p.Files, file)
	}
	p.markNeedingConsent()
	var unseen []string
	for i := range p.Files {
		file, counts := &p.Files[i], strings.SplitN(pop(), "\t", 3)
		file.Binary = counts[0] == "-"
		file.Added, _ = strconv.Atoi(counts[0])
		file.Removed, _ = strconv.Atoi(counts[1])
		if file.Was != "" {
			records = records[2:]
		}
		if file.Binary && !file.NeedsConsent && file.Status != statuses['D'] && file.Status != statuses['R'] {
			unseen = append(unseen, file.Path)
		}
	}
	if len(unseen) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("The diff leaves out what is in %s, such as %s. One NUL makes even a script binary.", counted(len(unseen), "binary file"), unseen[0]))
	}
	return nil
}
