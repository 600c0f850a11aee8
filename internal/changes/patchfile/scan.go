// Package patchfile writes and parses the text of the patches that leave a sandbox. It needs no repository to parse them.
//
// Start with [Scan]. Git accepts many forms of patch, and holds everything that one unpacks to in memory. So the
// host gives git only the one form that [Write] produces, in which the cost of each file can be told in advance.
// [Split] is a lenient parser that only finds each file's section, so that files can be counted or left out.
package patchfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// MaxHeaderLine is the length of the longest line that can belong to a file's header.
const MaxHeaderLine = 64 << 10

// Limits bound what a patch may contain.
type Limits struct {
	Bytes int64 // applies both to the patch and to the content that it unpacks to
	Files int
}

// A File is a file that a patch changes.
type File struct {
	Path        string
	IsSubmodule bool
}

// An InvalidError says why a patch is refused as a whole.
type InvalidError struct {
	Path string // the file that is to blame, or "" if that is unknown
	Why  string
}

// Error returns the reason, after the path if there is one.
func (e *InvalidError) Error() string {
	if e.Path == "" {
		return e.Why
	}
	return e.Path + ": " + e.Why
}

// Scan returns the files in a patch. If the patch exceeds the limits or is not in the form
// that [Write] produces, the error is an [*InvalidError].
func Scan(patch io.Reader, limits Limits) ([]File, error) {
	s := &scanner{in: bufio.NewReaderSize(patch, MaxHeaderLine)}
	var files []File
	var largestPath string
	var largestCost int64
	occurrences := map[string]int{}
	s.advance()
	for s.line != "" || s.bytesRead > limits.Bytes {
		costBefore := s.cost()
		file, ok := s.scanFile()
		if cost := s.cost() - costBefore; cost >= largestCost {
			largestPath, largestCost = file.Path, cost
		}
		files = append(files, file)
		occurrences[file.Path]++
		switch {
		case s.err != nil:
			return nil, s.err
		case s.cost() > limits.Bytes:
			return nil, &InvalidError{largestPath, fmt.Sprintf("the changes are larger than %d MiB, and this is the largest file so far", limits.Bytes>>20)}
		case len(occurrences) > limits.Files:
			return nil, &InvalidError{file.Path, fmt.Sprintf("the changes have more than %d files", limits.Files)}
		case !ok || occurrences[file.Path] > 2: // A file that becomes a symlink appears twice.
			return nil, &InvalidError{file.Path, "its patch is not in the form that a sandbox writes"}
		}
	}
	return files, s.err
}

// A scanner parses a patch with one line of lookahead. Its scan methods return false if the input is malformed.
type scanner struct {
	in   *bufio.Reader
	line string // the current line with its newline, or the start of a very long one; "" at the end
	err  error

	bytesRead, bytesUnpacked int64
}

// cost returns the number of bytes that count against the limit so far.
func (s *scanner) cost() int64 { return max(s.bytesRead, s.bytesUnpacked) }

func (s *scanner) advance() {
	chunk, err := s.in.ReadSlice('\n')
	s.line = string(chunk)
	s.bytesRead += int64(len(chunk))
	for errors.Is(err, bufio.ErrBufferFull) {
		chunk, err = s.in.ReadSlice('\n')
		s.bytesRead += int64(len(chunk))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.line, s.err = "", err
	}
}

// accept advances and returns the submatches if the current line matches pattern. Otherwise it returns nil.
func (s *scanner) accept(pattern *regexp.Regexp) []string {
	match := pattern.FindStringSubmatch(s.line)
	if match != nil {
		s.advance()
	}
	return match
}

const modePattern = `(100644|100755|120000|160000)`

var (
	fileLine    = regexp.MustCompile(`^diff --git (.+)\n$`)
	modeLine    = regexp.MustCompile(`^(?:(?:old|new|deleted file|new file) mode ` + modePattern + `|index [0-9a-f]+\.\.[0-9a-f]+(?: ` + modePattern + `)?)\n$`)
	oldPathLine = regexp.MustCompile(`^--- (.+?)\t?\n$`)
	newPathLine = regexp.MustCompile(`^\+\+\+ (.+?)\t?\n$`)
	hunkLine    = regexp.MustCompile(`^@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@`)
	binaryLine  = regexp.MustCompile(`^GIT binary patch\n$`)
	blockLine   = regexp.MustCompile(`^(literal|delta) (\d{1,15})\n$`)
)

// ParseModeLine returns the mode in a header line such as "new file mode 100755\n", or "" for any other line.
func ParseModeLine(line string) git.Mode {
	if match := modeLine.FindStringSubmatch(line); match != nil {
		return git.Mode(match[1])
	}
	return ""
}

// scanFile scans the header and the content of one file.
func (s *scanner) scanFile() (file File, ok bool) {
	header := s.accept(fileLine)
	if header == nil {
		return file, false
	}
	// Renames are not allowed, so the header must have the same path twice.
	paths := header[1]
	middle := len(paths) / 2
	file.Path, ok = unquotePath(paths[:middle], "a/")
	if !ok || paths[middle] != ' ' || !isPath(paths[middle+1:], "b/", file.Path) {
		return file, false
	}
	for match := s.accept(modeLine); match != nil; match = s.accept(modeLine) {
		file.IsSubmodule = file.IsSubmodule || git.Mode(match[1]+match[2]) == git.Submodule
	}

	if s.accept(binaryLine) != nil {
		// An optional second block has the reverse of the change.
		return file, s.scanBinaryBlock() && (!blockLine.MatchString(s.line) || s.scanBinaryBlock())
	}
	oldPath := s.accept(oldPathLine)
	if oldPath == nil { // The file is empty, or only its mode changes.
		return file, true
	}
	newPath := s.accept(newPathLine)
	isThisFile := func(word, prefix string) bool { return word == "/dev/null" || isPath(word, prefix, file.Path) }
	return file, newPath != nil && isThisFile(oldPath[1], "a/") && isThisFile(newPath[1], "b/") && s.scanHunks()
}

// unquotePath decodes a path from a header and removes its prefix. Git quotes anything but printable ASCII, so that is all it accepts.
func unquotePath(word, prefix string) (path string, ok bool) {
	if strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }) {
		return "", false
	}
	if strings.HasPrefix(word, `"`) {
		word, _ = strconv.Unquote(word) // An error gives "", which lacks the prefix.
	}
	return strings.CutPrefix(word, prefix)
}

// isPath reports whether a word from a header decodes to path.
func isPath(word, prefix, path string) bool {
	decoded, ok := unquotePath(word, prefix)
	return ok && decoded == path
}

// scanHunks scans one or more hunks, each of which must have exactly the lines that its header announces.
func (s *scanner) scanHunks() (ok bool) {
	for hunk := s.accept(hunkLine); hunk != nil; hunk = s.accept(hunkLine) {
		// Git omits a count of 1, and the pattern allows only numbers that fit.
		oldLines, _ := strconv.Atoi(cmp.Or(hunk[1], "1"))
		newLines, _ := strconv.Atoi(cmp.Or(hunk[2], "1"))
		// A line that starts with a backslash says that the line before it has no newline.
		for oldLines > 0 || newLines > 0 || strings.HasPrefix(s.line, `\ `) {
			switch marker := s.line[:min(len(s.line), 1)]; {
			case marker == " " && oldLines > 0 && newLines > 0:
				oldLines--
				newLines--
			case marker == "-" && oldLines > 0:
				oldLines--
			case marker == "+" && newLines > 0:
				newLines--
			case marker != `\`:
				return false
			}
			s.bytesUnpacked += int64(len(s.line))
			s.advance()
		}
		ok = true
	}
	return ok
}
