package repo

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/sandstile/sandstile/internal/git"
)

// What Collect writes is firstLine; for each repository a header as a line of JSON, the
// start patch and the patch; and lastLine. The host keeps it, so it outlives a release.
const (
	firstLine = "sandstile changes 1\n"
	lastLine  = "end\n"

	maxLine         = 16 << 10
	maxParents      = 64
	maxRepositories = 1000
)

var (
	errCutShort  = fmt.Errorf("the sandbox's changes were cut short: %w", io.ErrUnexpectedEOF)
	errMalformed = errors.New("the sandbox's changes are malformed")
)

// Changes are the work done in one repository.
type Changes struct {
	Name    string
	Branch  string   // in full, the one that the sandbox started on; "" if HEAD was detached
	Base    string   // the commit that it started from; "" with no commit yet
	Parents []string // commits that were there at the start, and have been merged since
	Size    int64    // of Patch; 0 if nothing changed

	// These are untrusted, and valid until the next Changes.
	Start io.Reader // a patch from the base to the start tree; reading Patch passes over it
	Patch io.Reader // from there to the sandbox's work tree
}

// Read returns the changes that [Collect] wrote. It trusts nothing in r, and ends with an
// error unless r is whole: act on none of the changes before the loop has ended.
func Read(r io.Reader) iter.Seq2[Changes, error] {
	return func(yield func(Changes, error) bool) {
		for record, err := range records(r) {
			if !yield(Changes{record.Name, record.Branch, record.Base, record.Parents, record.Size, record.start, record.patch}, err) {
				return
			}
		}
	}
}

type header struct {
	Name      string   `json:"name"`
	Branch    string   `json:"branch,omitempty"`
	Base      string   `json:"base,omitempty"`
	Parents   []string `json:"parents,omitempty"`
	StartSize int64    `json:"start_size"`
	Size      int64    `json:"size"`
}

type record struct {
	header
	start, patch io.Reader
}

func records(r io.Reader) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		if err := scan(bufio.NewReaderSize(r, maxLine), func(r record) bool { return yield(r, nil) }); err != nil {
			yield(record{}, err)
		}
	}
}

func scan(r *bufio.Reader, yield func(record) bool) error {
	switch line, err := readLine(r); {
	case err != nil:
		return err
	case line != firstLine:
		return fmt.Errorf("%w, or come from a later version of Sandstile", errMalformed)
	}
	seen := map[string]bool{}
	for {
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
		if seen[h.Name] || len(seen) == maxRepositories {
			return fmt.Errorf("%w: %s is one repository too many", errMalformed, h.Name)
		}
		seen[h.Name] = true

		start := &section{r: r, left: h.StartSize}
		patch := &section{r: r, left: h.Size, after: start}
		if !yield(record{h, start, patch}) {
			return nil
		}
		if _, err := io.Copy(io.Discard, patch); err != nil {
			return err
		}
	}
}

func readLine(r *bufio.Reader) (string, error) {
	line, err := r.ReadSlice('\n')
	switch {
	case errors.Is(err, io.EOF):
		return "", errCutShort
	case errors.Is(err, bufio.ErrBufferFull):
		return "", fmt.Errorf("%w: a line is too long", errMalformed)
	}
	return string(line), err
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
	notID := func(id string) bool { return !git.IsID(id) }
	var wrong string
	switch {
	case json.Unmarshal([]byte(line), &h) != nil:
		wrong = "header"
	case !namePattern.MatchString(h.Name):
		wrong = "name"
	case h.Base != "" && notID(h.Base):
		wrong = "base"
	case (h.Branch != "" || h.Base == "") && !branchPattern.MatchString(h.Branch):
		wrong = "branch"
	case len(h.Parents) > maxParents || slices.ContainsFunc(h.Parents, notID):
		wrong = "list of parents"
	case h.StartSize < 0 || h.Size < 0:
		wrong = "size"
	default:
		return h, nil
	}
	return header{}, fmt.Errorf("%w: a repository's %s is not valid", errMalformed, wrong)
}

// A section is like an io.LimitedReader, but fails if its bytes do not all come.
type section struct {
	r     io.Reader
	left  int64
	after *section // which comes first in r
}

func (s *section) Read(p []byte) (int, error) {
	if s.after != nil && s.after.left > 0 {
		if _, err := io.Copy(io.Discard, s.after); err != nil {
			return 0, err
		}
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
