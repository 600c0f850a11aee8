package repo

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// What Collect writes is firstLine; for each repository a header as a line of JSON, the start
// patch and the patch, and those two for each of its versions; the state, in pieces that each
// follow a line with their size; and lastLine. The host keeps it, so it outlives a release.
//
// The state has the agent's git folders and packs. It is only ever opened in a container.
// The first format has neither it nor versions.
const (
	firstLine   = "sandstile changes 2\n"
	firstFormat = "sandstile changes 1\n"
	statePrefix = "state "
	lastLine    = "end\n"

	maxLine         = 4 << 20
	maxParents      = 64
	maxRepositories = 1000
	maxListed       = 1000 // versions, or files that are left out, of one repository
	maxHeaders      = 32 << 20
)

var (
	errCutShort  = fmt.Errorf("the sandbox's changes were cut short: %w", io.ErrUnexpectedEOF)
	errMalformed = errors.New("the sandbox's changes are malformed")
)

// Changes are the work done in one repository.
type Changes struct {
	Name    string
	From    string   // the branch or the like that they are from, by its one name; "" for the work tree
	Branch  string   // in full, the user's that the work started on; "" if HEAD was detached
	Base    string   // the commit that it started from; "" with no commit yet
	Parents []string // commits that were there at the start, and have been merged since
	Size    int64    // of Patch; 0 if nothing changed
	Rest    Rest     // what the work tree's changes lack, whichever these are

	Operation Operation // that their work tree is in the middle of; "" if none
	Conflicts []string  // the files that still have the marks of one; "" stands for more than are named

	// These are untrusted, and valid until the next Changes.
	Start io.Reader // a patch from the base to the start tree; reading Patch passes over it
	Patch io.Reader // from there to the sandbox's work tree
}

// Warning returns a sentence if the changes are those of an unfinished merge or the like, or else "".
func (c Changes) Warning() string {
	if c.Operation == "" {
		return ""
	}
	return "The sandbox's work tree is " + c.Operation.describe() + ", so these changes may be incomplete. A resume can finish it."
}

// Read returns the changes that [Collect] wrote. It trusts nothing in r, and ends with an
// error unless r is whole: act on none of the changes before the loop has ended.
func Read(r io.Reader) iter.Seq2[Changes, error] { return ReadFrom(r, "") }

// ReadFrom is [Read] for the work on a branch, in a stash entry or in a linked worktree, as
// [Other.From] names it, or by a worktree's path. A repository that does not know the name has no
// changes, and it is an error if that is so for all. With "", it reads the work tree's.
func ReadFrom(r io.Reader, from string) iter.Seq2[Changes, error] {
	return func(yield func(Changes, error) bool) {
		found := from == ""
		var choices []string
		for record, err := range records(r) {
			if err != nil {
				yield(Changes{}, err)
				return
			}
			if record.state != nil {
				continue
			}
			changes, has := record.changes(from)
			if found = found || has; !yield(changes, nil) {
				return
			}
			for _, v := range record.Versions {
				if v.HasPatch && len(choices) < maxChoices && !slices.Contains(choices, v.Name) {
					choices = append(choices, v.Name)
				}
			}
		}
		if !found {
			yield(Changes{}, notListed(from, choices))
		}
	}
}

// maxChoices is how many names an error offers.
const maxChoices = 20

// notListed says nothing of what is at from, which may well be another name for some work.
func notListed(from string, choices []string) error {
	if len(choices) == 0 {
		return fmt.Errorf("%q is not a name that the sandbox's work can be taken by; only the work tree can be taken, which needs no name", from)
	}
	return fmt.Errorf("%q is not a name that the sandbox's work can be taken by; the names are %.200q", from, choices)
}

// An origin says where a patch starts, and how large it and its start patch are.
type origin struct {
	Branch    string   `json:"branch,omitempty"`
	Base      string   `json:"base,omitempty"`
	Parents   []string `json:"parents,omitempty"`
	StartSize int64    `json:"start_size"`
	Size      int64    `json:"size"`
}

type header struct {
	Name string `json:"name"`
	Path string `json:"path,omitempty"` // in the sandbox
	origin
	progress
	Versions  []version `json:"versions,omitempty"`
	Unchanged []string  `json:"unchanged,omitempty"` // the paths of the linked worktrees that hold no work
	LeftOut   []LeftOut `json:"left_out,omitempty"`

	// With HasState, the state has the agent's git folder. That leaves out the history of
	// the commits in Needs, and points to those in Wants too.
	HasState bool     `json:"has_state,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	Wants    []string `json:"wants,omitempty"`
}

// A version is an [Other] as it is stored.
type version struct {
	Kind    Kind   `json:"kind"`
	Name    string `json:"name,omitempty"`
	Path    string `json:"path,omitempty"` // of the linked worktree that has it checked out
	ID      string `json:"id"`
	Files   int    `json:"files,omitempty"`
	Commits int    `json:"commits,omitempty"`

	Included bool `json:"included,omitempty"`  // the work tree has this work too
	HasPatch bool `json:"has_patch,omitempty"` // so that it can be taken out by its name
	Same     bool `json:"same,omitempty"`      // its patches are the work tree's, and are not repeated
	Rebased  bool `json:"rebased,omitempty"`   // a rebase of this branch has begun, and has not moved it yet
	origin
	progress
}

// A record is one repository's, or else has only the state.
type record struct {
	header
	sections []*section // the start patch and the patch, and then those of each version
	state    io.Reader
}

func (r record) changes(from string) (_ Changes, found bool) {
	with := func(name string, o origin, p progress, start, patch io.Reader) Changes {
		c := Changes{Name: r.Name, From: name, Branch: o.Branch, Base: o.Base, Parents: o.Parents, Size: o.Size, Rest: r.rest(), Start: start, Patch: patch}
		c.Operation = p.Operation
		for _, name := range p.Conflicts {
			c.Conflicts = append(c.Conflicts, string(name))
		}
		return c
	}
	folder := path.Clean(from)
	if !path.IsAbs(folder) {
		folder = path.Join(r.Path, folder)
	}
	// As in git, a branch may be named in full, and the latest stash entry needs no number.
	i := -1
	for _, name := range []string{from, strings.TrimPrefix(from, git.BranchPrefix), from + "@{0}"} {
		if i < 0 && from != "" {
			i = slices.IndexFunc(r.Versions, func(v version) bool { return v.HasPatch && v.Name == name })
		}
	}
	if i < 0 && from != "" {
		i = slices.IndexFunc(r.Versions, func(v version) bool { return v.HasPatch && v.Path == folder })
	}
	switch {
	case i >= 0 && r.Versions[i].Same:
		return with(r.Versions[i].Name, r.origin, r.Versions[i].progress, r.sections[0], r.sections[1]), true
	case i >= 0:
		return with(r.Versions[i].Name, r.Versions[i].origin, r.Versions[i].progress, r.sections[2+2*i], r.sections[3+2*i]), true
	case from == "" || folder == r.Path:
		return with("", r.origin, r.progress, r.sections[0], r.sections[1]), true
	}
	return with("", origin{Branch: r.Branch, Base: r.Base}, progress{}, new(section), new(section)), slices.Contains(r.Unchanged, folder)
}

func stashName(n int) string { return fmt.Sprintf("stash@{%d}", n) }

func (h header) rest() (rest Rest) {
	for _, v := range h.Versions {
		if v.Included {
			continue
		}
		other := Other{Repository: h.Name, Kind: v.Kind, Name: v.Name, ID: v.ID, Files: v.Files, Commits: v.Commits, Text: v.describe()}
		if v.HasPatch {
			other.From = v.Name
		}
		rest.Others = append(rest.Others, other)
	}
	for _, l := range h.LeftOut {
		l.Volume, l.Text = "", l.describe()
		rest.LeftOut = append(rest.LeftOut, l)
	}
	return rest
}

func records(r io.Reader) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		if err := scan(bufio.NewReaderSize(r, 64<<10), func(r record) bool { return yield(r, nil) }); err != nil {
			yield(record{}, err)
		}
	}
}

func scan(r *bufio.Reader, yield func(record) bool) error {
	switch line, err := readLine(r); {
	case err != nil:
		return err
	case line != firstLine && line != firstFormat:
		return fmt.Errorf("%w, or come from a later version of Sandstile", errMalformed)
	}
	seen, room := map[string]bool{}, maxHeaders
	for {
		if next, _ := r.Peek(len(statePrefix)); string(next) == statePrefix {
			state := &stateReader{r: r}
			if !yield(record{state: state}) {
				return nil
			}
			if _, err := io.Copy(io.Discard, state); err != nil {
				return err
			}
			return expectEnd(r)
		}
		line, err := readLine(r)
		if err != nil {
			return err
		}
		if line == lastLine {
			return expectEnd(r)
		}
		h, err := parseHeader(line)
		if err != nil {
			return err
		}
		if room -= len(line); seen[h.Name] || len(seen) == maxRepositories || room < 0 {
			return fmt.Errorf("%w: %s is one repository too many", errMalformed, h.Name)
		}
		seen[h.Name] = true

		var sections []*section
		var last *section
		for _, size := range h.sizes() {
			last = &section{r: r, left: size, after: last}
			sections = append(sections, last)
		}
		if !yield(record{header: h, sections: sections}) {
			return nil
		}
		if _, err := io.Copy(io.Discard, last); err != nil {
			return err
		}
	}
}

func (h header) sizes() []int64 {
	sizes := []int64{h.StartSize, h.Size}
	for _, v := range h.Versions {
		sizes = append(sizes, v.StartSize, v.Size)
	}
	return sizes
}

func readLine(r *bufio.Reader) (string, error) {
	var line []byte
	for {
		piece, err := r.ReadSlice('\n')
		switch line = append(line, piece...); {
		case len(line) > maxLine:
			return "", fmt.Errorf("%w: a line is too long", errMalformed)
		case errors.Is(err, io.EOF):
			return "", errCutShort
		case !errors.Is(err, bufio.ErrBufferFull):
			return string(line), err
		}
	}
}

func expectEnd(r *bufio.Reader) error {
	switch _, err := r.ReadByte(); {
	case err == nil:
		return fmt.Errorf("%w: something follows their end", errMalformed)
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

// parseHeader's errors repeat nothing of line, which may be meant for a terminal.
func parseHeader(line string) (header, error) {
	var h header
	var wrong string
	switch {
	case json.Unmarshal([]byte(line), &h) != nil:
		wrong = "header"
	case !namePattern.MatchString(h.Name):
		wrong = "name"
	case h.flaw() != "":
		wrong = h.flaw()
	case !h.Operation.isValid():
		wrong = "operation"
	case len(h.Versions) > maxListed || slices.ContainsFunc(h.Versions, func(v version) bool { return !v.isValid() }):
		wrong = "list of branches"
	case len(h.LeftOut) > maxListed || slices.ContainsFunc(h.LeftOut, func(l LeftOut) bool { return !l.isValid() }):
		wrong = "list of files"
	case slices.ContainsFunc(slices.Concat(h.Needs, h.Wants), notID):
		wrong = "list of commits"
	default:
		return h, nil
	}
	return header{}, fmt.Errorf("%w: a repository's %s is not valid", errMalformed, wrong)
}

func notID(id string) bool { return !git.IsID(id) }

// flaw names what is not valid, or returns "".
func (o origin) flaw() string {
	switch {
	case o.Base != "" && notID(o.Base):
		return "base"
	case (o.Branch != "" || o.Base == "") && !branchPattern.MatchString(o.Branch):
		return "branch"
	case len(o.Parents) > maxParents || slices.ContainsFunc(o.Parents, notID):
		return "list of parents"
	case o.StartSize < 0 || o.Size < 0:
		return "size"
	}
	return ""
}

func (v version) isValid() bool {
	if !slices.Contains(kinds, v.Kind) || v.Files < 0 || v.Commits < 0 || !v.Operation.isValid() {
		return false
	}
	if v.HasPatch && !v.Same {
		return v.flaw() == ""
	}
	return v.StartSize == 0 && v.Size == 0
}

// A section is like an io.LimitedReader, but fails if its bytes do not all come.
type section struct {
	r     io.Reader
	left  int64
	after *section // which comes first in r, until it has been passed over
}

func (s *section) Read(p []byte) (int, error) {
	if s.after != nil {
		if _, err := io.Copy(io.Discard, s.after); err != nil {
			return 0, err
		}
		s.after = nil
	}
	if s.left == 0 {
		return 0, io.EOF
	}
	n, err := s.r.Read(p[:min(int64(len(p)), s.left)])
	if s.left -= int64(n); s.left > 0 && errors.Is(err, io.EOF) {
		err = errCutShort
	}
	return n, err
}

// A stateReader joins the pieces of the state, and ends once it has read lastLine.
type stateReader struct {
	r     *bufio.Reader
	piece section
	err   error
}

func (s *stateReader) Read(p []byte) (int, error) {
	if s.piece.left == 0 && s.err == nil {
		s.err = s.nextPiece()
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.piece.Read(p)
}

func (s *stateReader) nextPiece() error {
	line, err := readLine(s.r)
	if err != nil {
		return err
	}
	if line == lastLine {
		return io.EOF
	}
	number, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), statePrefix)
	size, err := strconv.ParseInt(number, 10, 64)
	if !ok || err != nil || size <= 0 {
		return fmt.Errorf("%w: the size of their state is not valid", errMalformed)
	}
	s.piece = section{r: s.r, left: size}
	return nil
}

// A stateWriter makes each write a piece of the state.
type stateWriter struct{ to io.Writer }

func (w stateWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if _, err := fmt.Fprintf(w.to, "%s%d\n", statePrefix, len(p)); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}
