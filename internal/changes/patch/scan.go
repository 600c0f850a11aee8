package patch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Git takes many forms of patch, and holds all that one unpacks to in memory. So it is given
// only the form that package repo writes, in which each file's cost can be told ahead.

const maxHeaderLine = 64 << 10

// A limit is on what a patch holds.
type limit struct {
	bytes int64
	files int
}

// A patched is a file that a patch names.
type patched struct {
	name        string
	isSubmodule bool
}

// A flaw is why a patch is refused as a whole.
type flaw Finding

func (f *flaw) Error() string { return Finding(*f).String() }

func scanFile(name string, most limit) ([]patched, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return scan(file, most)
}

// scan returns the files in a patch, or a flaw.
func scan(patch io.Reader, most limit) ([]patched, error) {
	s := &scanner{in: bufio.NewReaderSize(patch, maxHeaderLine)}
	var files []patched
	var largest struct {
		name string
		size int64
	}
	times := map[string]int{}
	for s.next(); s.line != "" || s.read > most.bytes; {
		before := max(s.read, s.unpacked)
		file, ok := s.file()
		if size := max(s.read, s.unpacked) - before; size >= largest.size {
			largest.name, largest.size = file.name, size
		}
		files = append(files, file)
		switch times[file.name]++; {
		case s.err != nil:
			return nil, s.err
		case max(s.read, s.unpacked) > most.bytes:
			return nil, &flaw{Path: largest.name, Why: fmt.Sprintf("the changes are larger than %d MiB, and this is the largest file so far", most.bytes>>20)}
		case len(times) > most.files:
			return nil, &flaw{Path: file.name, Why: fmt.Sprintf("the changes have more than %d files", most.files)}
		case !ok || times[file.name] > 2: // a file that becomes a link is there twice
			return nil, &flaw{Path: file.name, Why: "its patch is not in the form that a sandbox writes"}
		}
	}
	return files, s.err
}

type scanner struct {
	in   *bufio.Reader
	line string // with its end; only the start of a long one; "" at the patch's end
	err  error

	read, unpacked int64
}

func (s *scanner) next() {
	piece, err := s.in.ReadSlice('\n')
	for s.line = string(piece); errors.Is(err, bufio.ErrBufferFull); piece, err = s.in.ReadSlice('\n') {
		s.read += int64(len(piece))
	}
	if s.read += int64(len(piece)); err != nil && !errors.Is(err, io.EOF) {
		s.line, s.err = "", err
	}
}

// take returns the submatches of the line and goes past it, or else returns nil.
func (s *scanner) take(pattern *regexp.Regexp) []string {
	match := pattern.FindStringSubmatch(s.line)
	if match != nil {
		s.next()
	}
	return match
}

const modePattern = `(100644|100755|120000|160000)`

var (
	fileLine   = regexp.MustCompile(`^diff --git (.+)\n$`)
	modeLine   = regexp.MustCompile(`^(?:(?:old|new|deleted file|new file) mode ` + modePattern + `|index [0-9a-f]+\.\.[0-9a-f]+(?: ` + modePattern + `)?)\n$`)
	oldLine    = regexp.MustCompile(`^--- (.+?)\t?\n$`)
	newLine    = regexp.MustCompile(`^\+\+\+ (.+?)\t?\n$`)
	hunkLine   = regexp.MustCompile(`^@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@`)
	binaryLine = regexp.MustCompile(`^GIT binary patch\n$`)
	blockLine  = regexp.MustCompile(`^(literal|delta) (\d{1,15})\n$`)
)

func (s *scanner) file() (file patched, ok bool) {
	header := s.take(fileLine)
	if header == nil {
		return file, false
	}
	names := header[1] // the same one twice, since there are no renames
	half := len(names) / 2
	if file.name, ok = unquote(names[:half], "a/"); !ok || names[half] != ' ' || !spells(names[half+1:], "b/", file.name) {
		return file, false
	}
	for mode := s.take(modeLine); mode != nil; mode = s.take(modeLine) {
		file.isSubmodule = file.isSubmodule || git.Mode(mode[1]+mode[2]) == git.Submodule
	}
	if s.take(binaryLine) != nil {
		return file, s.block() && (!blockLine.MatchString(s.line) || s.block()) // the second leads back
	}
	if old := s.take(oldLine); old != nil {
		now := s.take(newLine)
		const none = "/dev/null"
		return file, now != nil && (old[1] == none || spells(old[1], "a/", file.name)) && (now[1] == none || spells(now[1], "b/", file.name)) && s.hunks()
	}
	return file, true
}

func unquote(word, prefix string) (name string, ok bool) {
	if strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }) {
		return "", false
	}
	if strings.HasPrefix(word, `"`) {
		word, _ = strconv.Unquote(word)
	}
	return strings.CutPrefix(word, prefix)
}

func spells(word, prefix, name string) bool {
	spelled, ok := unquote(word, prefix)
	return ok && spelled == name
}

func (s *scanner) hunks() (ok bool) {
	count := func(text string) int {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		return 1
	}
	for hunk := s.take(hunkLine); hunk != nil; hunk = s.take(hunkLine) {
		for old, now := count(hunk[1]), count(hunk[2]); old > 0 || now > 0 || strings.HasPrefix(s.line, `\ `); s.next() {
			switch kind := s.line[:min(len(s.line), 1)]; {
			case kind == " " && old > 0 && now > 0:
				old, now = old-1, now-1
			case kind == "-" && old > 0:
				old--
			case kind == "+" && now > 0:
				now--
			case kind != `\`:
				return false
			}
			s.unpacked += int64(len(s.line))
		}
		ok = true
	}
	return ok
}

// block reads one of a binary patch. Git unpacks no more than its first line says.
func (s *scanner) block() bool {
	block := s.take(blockLine)
	if block == nil {
		return false
	}
	size, _ := strconv.ParseInt(block[2], 10, 64)
	var start bytes.Buffer
	for ; s.line != "\n"; s.next() {
		if s.line == "" || start.Len() < deltaHead && !decodeLine(&start, s.line) {
			return false
		}
	}
	s.next()
	if block[1] == "delta" {
		result, ok := deltaSize(&start)
		if size += result; !ok {
			return false
		}
	}
	s.unpacked += size
	return true
}
