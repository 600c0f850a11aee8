package patchfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"regexp"
)

const (
	maxSections = 1_000_000
	// maxHashedLines limits the lines that are remembered for detecting renames.
	maxHashedLines = 1 << 21
)

// A Section is the part of a patch that belongs to one file.
type Section struct {
	Path         string // "" if the header cannot be parsed
	Offset, Size int64

	// The other fields serve to detect renames, and are set only for a file that is added or deleted.
	added, deleted bool
	blobID         string
	lines          []hashedLine
	contentBytes   int // the total length of lines, plus 1 if the file is not empty
}

type hashedLine struct{ hash, length uint32 }

var indexLine = regexp.MustCompile(`^index ([0-9a-f]+)\.\.([0-9a-f]+)`)

// Split divides a patch at the headers of its files. That is safe because no line of a hunk or of binary data
// starts like a header. The first section has whatever precedes the first header, which is normally nothing.
func Split(patch io.Reader) ([]Section, error) {
	sections := []Section{{}}
	seed, hashedLines, inHunk := maphash.MakeSeed(), 0, false
	err := EachLine(bufio.NewReaderSize(patch, MaxHeaderLine), func(line []byte, isComplete bool) {
		s := &sections[len(sections)-1]
		switch {
		case !isComplete || len(sections) > maxSections:
		case bytes.HasPrefix(line, []byte("diff --git ")):
			paths := string(bytes.TrimSuffix(line[len("diff --git "):], []byte("\n")))
			path, _ := unquotePath(paths[:len(paths)/2], "a/")
			sections = append(sections, Section{Path: path, Offset: s.Offset + s.Size})
			s = &sections[len(sections)-1]
			inHunk = false
		case !s.added && !s.deleted:
			s.added = bytes.HasPrefix(line, []byte("new file mode "))
			s.deleted = bytes.HasPrefix(line, []byte("deleted file mode "))
		case inHunk && len(line) > 1 && hashedLines < maxHashedLines:
			content := line[1:]
			s.lines = append(s.lines, hashedLine{uint32(maphash.Bytes(seed, content)), uint32(len(content))})
			s.contentBytes += len(content)
			hashedLines++
		case bytes.HasPrefix(line, []byte("@@ ")), bytes.HasPrefix(line, []byte("GIT binary patch")):
			inHunk = line[0] == '@'
			s.contentBytes = 1
		default:
			if ids := indexLine.FindSubmatch(line); ids != nil && s.added {
				s.blobID = string(ids[2])
			} else if ids != nil {
				s.blobID = string(ids[1])
			}
		}
		s.Size += int64(len(line))
	})
	if len(sections) > maxSections {
		return nil, fmt.Errorf("the changes have more than %d files, which is too many to choose among", maxSections)
	}
	return sections, err
}

// CountFiles returns how many files a patch changes, counting a rename once. It also accepts a patch that [Scan] refuses.
func CountFiles(patch io.Reader) (int, error) {
	sections, err := Split(patch)
	count := 0
	for i := 1; i < len(sections); i++ {
		// A file that becomes a symlink has two sections in a row.
		if path := sections[i].Path; path == "" || path != sections[i-1].Path {
			count++
		}
	}
	return count - len(FindRenames(sections)), err
}

// EachLine calls visit for each line of in, including its newline. A line that is longer than in's buffer is passed
// in several pieces, for all of which isComplete is false. The slice is valid only during the call.
func EachLine(in *bufio.Reader, visit func(line []byte, isComplete bool)) error {
	continued := false
	for {
		line, err := in.ReadSlice('\n')
		continues := errors.Is(err, bufio.ErrBufferFull)
		visit(line, !continued && !continues)
		continued = continues
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !continues {
			return err
		}
	}
}
