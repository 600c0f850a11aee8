package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"regexp"
	"slices"
)

const (
	maxSections = 1_000_000
	// maxCompared bounds the lines that are kept to find renames by, and maxPairs the pairs of files.
	maxCompared = 1 << 21
	maxPairs    = 1_000_000
)

// A section is one file's part of a patch.
type section struct {
	name        string // "" if its header cannot be read
	start, size int64

	// The rest is set only for a file that is added or deleted.
	added, deleted bool
	blob           string
	lines          []hashedLine
	bytes          int // in those lines
}

type hashedLine struct{ hash, length uint32 }

var indexLine = regexp.MustCompile(`^index ([0-9a-f]+)\.\.([0-9a-f]+)`)

// split divides a patch at its files' headers. No line of a hunk or of binary data starts like one.
func split(patch io.Reader) ([]section, error) {
	sections := []section{{}}
	seed, room, inHunk := maphash.MakeSeed(), maxCompared, false
	err := eachLine(bufio.NewReaderSize(patch, maxHeaderLine), func(line []byte, whole bool) {
		s := &sections[len(sections)-1]
		switch {
		case !whole || len(sections) > maxSections:
		case bytes.HasPrefix(line, []byte("diff --git ")):
			names := string(bytes.TrimSuffix(line[len("diff --git "):], []byte("\n")))
			name, _ := unquote(names[:len(names)/2], "a/")
			sections, inHunk = append(sections, section{name: name, start: s.start + s.size}), false
			s = &sections[len(sections)-1]
		case !s.added && !s.deleted:
			s.added, s.deleted = bytes.HasPrefix(line, []byte("new file mode ")), bytes.HasPrefix(line, []byte("deleted file mode "))
		case inHunk && len(line) > 1 && room > 0:
			s.lines = append(s.lines, hashedLine{uint32(maphash.Bytes(seed, line[1:])), uint32(len(line) - 1)})
			s.bytes, room = s.bytes+len(line)-1, room-1
		case bytes.HasPrefix(line, []byte("@@ ")), bytes.HasPrefix(line, []byte("GIT binary patch")):
			inHunk = line[0] == '@'
			s.bytes = 1 // the file is not empty
		default:
			if ids := indexLine.FindSubmatch(line); ids != nil && s.added {
				s.blob = string(ids[2])
			} else if ids != nil {
				s.blob = string(ids[1])
			}
		}
		s.size += int64(len(line))
	})
	if len(sections) > maxSections {
		return nil, fmt.Errorf("the changes have more than %d files, which is too many to choose among", maxSections)
	}
	return sections, err
}

// renames returns the new name of each deleted file that an added one is at least half the same
// as, which is git's rule. A sandbox's patch has a rename as those two changes.
func renames(sections []section) map[string]string {
	var deleted, added []*section
	times := map[string]int{}
	for _, s := range sections {
		times[s.name]++
	}
	for i := range sections {
		s := &sections[i]
		slices.SortFunc(s.lines, func(a, b hashedLine) int { return cmp.Compare(a.hash, b.hash) })
		switch {
		case s.name == "" || s.bytes == 0 || times[s.name] > 1: // a file that becomes a link is there twice
		case s.deleted:
			deleted = append(deleted, s)
		case s.added:
			added = append(added, s)
		}
	}

	found, taken, byBlob := map[string]string{}, map[string]bool{}, map[string][]string{}
	for _, now := range added {
		byBlob[now.blob] = append(byBlob[now.blob], now.name)
	}
	for _, was := range deleted {
		if same := byBlob[was.blob]; was.blob != "" && len(same) > 0 {
			found[was.name], taken[same[0]], byBlob[was.blob] = same[0], true, same[1:]
		}
	}
	deleted = slices.DeleteFunc(deleted, func(s *section) bool { return found[s.name] != "" })
	added = slices.DeleteFunc(added, func(s *section) bool { return taken[s.name] })
	if len(deleted)*len(added) > maxPairs {
		return found
	}

	type pair struct {
		was, now string
		share    float64
	}
	var pairs []pair
	for _, was := range deleted {
		for _, now := range added {
			if share := sharedPart(was, now); share >= 0.5 {
				pairs = append(pairs, pair{was.name, now.name, share})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.share, a.share) })
	for _, p := range pairs {
		if found[p.was] == "" && !taken[p.now] {
			found[p.was], taken[p.now] = p.now, true
		}
	}
	return found
}

// sharedPart returns how much of the larger file is in lines that both have. Their lines are sorted.
func sharedPart(a, b *section) float64 {
	shared := 0
	for x, y := a.lines, b.lines; len(x) > 0 && len(y) > 0; {
		switch cmp.Compare(x[0].hash, y[0].hash) {
		case -1:
			x = x[1:]
		case 1:
			y = y[1:]
		default:
			shared, x, y = shared+int(x[0].length), x[1:], y[1:]
		}
	}
	return float64(shared) / float64(max(a.bytes, b.bytes))
}
