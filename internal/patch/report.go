package patch

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/internal/git"
)

// A Report is what would be done in one repository, and what the check has found.
type Report struct {
	Name      string    `json:"name"`
	Folder    string    `json:"folder"`
	Summary   string    `json:"summary,omitempty" doc:"What would be done, in a sentence"`
	Notes     []string  `json:"notes,omitempty"`
	Files     []File    `json:"files,omitempty"`
	Refused   []Finding `json:"refused,omitempty" doc:"With any, nothing can be done"`
	Sensitive []Finding `json:"sensitive,omitempty" doc:"Changes to what runs by itself"`
	Secrets   []Finding `json:"secrets,omitempty" doc:"New text that looks like a secret. The diffs have it masked"`
	Excluded  []string  `json:"excluded,omitempty" doc:"The files that are left out, and stay kept"`
	Undone    []Finding `json:"undone,omitempty" doc:"Where an apply would take the user's uncommitted work back"`
	Unpushed  []Commit  `json:"unpushed,omitempty" doc:"The user's own, which would go along"`
	Merged    []Commit  `json:"merged,omitempty" doc:"The further parents of the commit"`

	holdsSecret bool // so that none of its text is shown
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
	Cut     bool   `json:"cut" doc:"Its diff is too long to be all here"`
}

// A Status is what becomes of a file.
type Status string

var statuses = map[byte]Status{'A': "added", 'M': "changed", 'T': "changed", 'D': "deleted", 'R': "renamed"}

func (p *part) diffCall(options ...string) []string {
	return slices.Concat([]string{"diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv"}, options, []string{p.from, p.shown()})
}

func (p *part) listFiles(ctx context.Context) error {
	if p.holdsSecret {
		return nil
	}
	records, err := p.scratch.List(ctx, p.diffCall("-z", "--raw", "--numstat")...)
	if err != nil {
		return err
	}
	pop := func() (record string) {
		record, records = records[0], records[1:]
		return record
	}
	for len(records) > 0 && strings.HasPrefix(records[0], ":") {
		letter := strings.Fields(pop())[4][0]
		file := File{Status: statuses[letter], Path: pop()}
		if letter == 'R' {
			file.Was, file.Path = file.Path, pop()
		}
		p.Files = append(p.Files, file)
	}
	var unseen []string
	for i := range p.Files {
		file, counts := &p.Files[i], strings.SplitN(pop(), "\t", 3)
		file.Binary = counts[0] == "-"
		file.Added, _ = strconv.Atoi(counts[0])
		file.Removed, _ = strconv.Atoi(counts[1])
		if file.Was != "" {
			records = records[2:]
		}
		if file.Binary && file.Status != statuses['D'] && file.Status != statuses['R'] {
			unseen = append(unseen, file.Path)
		}
	}
	if len(unseen) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("The diff cannot show what is in %s, such as %s. One NUL makes even a script binary.", counted(len(unseen), "binary file"), unseen[0]))
	}
	return nil
}

// WriteDiff writes all of the changes for a person to read, without binary content.
func (p *Proposal) WriteDiff(ctx context.Context, w io.Writer) error {
	for _, part := range p.parts {
		if len(part.Files) == 0 {
			continue
		}
		prefixes := []string{"--patch"}
		if len(p.parts) > 1 {
			prefixes = append(prefixes, "--src-prefix=a/"+part.Name+"/", "--dst-prefix=b/"+part.Name+"/")
		}
		if err := part.scratch.Set("core.quotePath=false").Run(ctx, nil, w, part.diffCall(prefixes...)...); err != nil {
			return err
		}
	}
	return nil
}

// The most of a diff that is kept in memory, for one file and for a repository.
const (
	maxFileDiff = 256 << 10
	maxDiff     = 4 << 20
)

// FillDiffs gives each file in the reports its diff, or the start of a long one.
func (p *Proposal) FillDiffs(ctx context.Context) error {
	for _, part := range p.parts {
		if len(part.Files) == 0 {
			continue
		}
		if err := part.fillDiffs(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *part) fillDiffs(ctx context.Context) error {
	out, err := p.scratch.output(ctx, nil, p.diffCall("--patch")...)
	if err != nil {
		return err
	}
	defer out.Close()
	diffs := make([]strings.Builder, len(p.Files))
	i, room, header, inHunk, startsLine := -1, maxDiff, "", false, true
	err = eachLine(bufio.NewReaderSize(out, maxHeaderLine), func(piece []byte, _ bool) {
		line, atStart := string(piece), startsLine
		startsLine = strings.HasSuffix(line, "\n")
		if atStart && strings.HasPrefix(line, "diff --git ") {
			if line != header { // a file that becomes a link has two
				i++
			}
			header, inHunk = line, false
		}
		switch inHunk = inHunk || strings.HasPrefix(line, "@@ "); {
		case !inHunk && !saysMode(line):
		case p.Files[i].Cut || len(line) > min(room, maxFileDiff-diffs[i].Len()):
			p.Files[i].Cut = true
		default:
			room -= len(line)
			diffs[i].WriteString(line)
		}
	})
	for i := range diffs {
		p.Files[i].Diff = diffs[i].String()
	}
	return err
}

// saysMode reports whether a line of a diff's header says more than a [File] does.
func saysMode(line string) bool {
	match := modeLine.FindStringSubmatch(line)
	return match != nil && match[1] != "" && (git.Mode(match[1]) != git.Regular || !strings.Contains(line, " file "))
}
