package secretscan

import (
	"bufio"
	"cmp"
	"context"
	"hash/maphash"
	"io"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
)

const (
	// maxRefusedFiles is how many files with a credential are named. Finding more would only take longer.
	maxRefusedFiles = 20
	// maxComparedLine is the length of the longest line that can be recognised as unchanged. A longer one is always searched.
	maxComparedLine = 32 << 10
)

// refuseCredentials refuses the files whose new lines or new name contain a real credential or a
// stand-in. It also withholds them, which means that no diff shows their content.
func (s *scan) refuseCredentials(ctx context.Context) error {
	file, err := s.Repo.CreateTemp()
	if err != nil {
		return err
	}
	defer file.Close()
	additions, err := s.writeAdditions(ctx, file)
	if err != nil || len(additions) == 0 {
		return err
	}
	search := func(start, end int64) (string, error) {
		return s.FindCredential.SearchEncoded(ctx, io.NewSectionReader(file, start, end-start))
	}
	// There is almost never a credential, and one search of all additions is enough to show that.
	if found, err := search(0, additions[len(additions)-1].end); found == "" {
		return err
	}

	for _, a := range additions {
		found, err := search(a.start, a.end)
		if err != nil {
			return err
		}
		if found == "" {
			continue
		}
		foundInName, err := s.FindCredential.SearchEncoded(ctx, strings.NewReader(a.path))
		if err != nil {
			return err
		}
		s.result.Withheld[a.path] = true
		if foundInName != "" {
			s.Refuse("", "a file's name holds "+foundInName)
			s.result.WithholdAll = true // Any other finding about that file would repeat its name.
		} else {
			s.Refuse(a.path, "it holds "+found)
		}
		if len(s.result.Withheld) >= maxRefusedFiles {
			s.result.WithholdAll = true // The remaining files have not been searched.
			break
		}
	}
	if len(s.result.Withheld) == 0 {
		s.Refuse("", "the changes hold a real credential or a stand-in, split between files")
		s.result.WithholdAll = true
	}
	return nil
}

// An addition is the range in the output of writeAdditions that belongs to one file.
type addition struct {
	path       string
	start, end int64
}

// writeAdditions writes the new lines of each changed file to w, after the file's path if that is new too.
func (s *scan) writeAdditions(ctx context.Context, w io.Writer) ([]addition, error) {
	// A file's old content, if it has any, is read just before its new content.
	var ids []string
	newAt := map[int]git.Change{} // by the index in ids of the change's new content
	for _, c := range s.Changes {
		if !c.New.IsBlob() {
			continue
		}
		if s.oldBlobs[c.New.ID] { // The file is moved or copied, so none of its lines is new.
			ids = append(ids, c.New.ID)
		} else if c.Old.IsBlob() {
			ids = append(ids, c.Old.ID)
		}
		newAt[len(ids)] = c
		ids = append(ids, c.New.ID)
	}

	out := bufio.NewWriter(w)
	var size int64
	write := func(text []byte) {
		_, _ = out.Write(text) // Flush returns the error.
		size += int64(len(text))
	}
	var additions []addition
	in := bufio.NewReaderSize(nil, maxComparedLine)
	seed, oldLines := maphash.MakeSeed(), map[uint64]bool{}
	err := s.Repo.EachBlob(ctx, ids, func(i int, content io.Reader) error {
		in.Reset(content)
		c, isNew := newAt[i]
		if !isNew {
			return patchfile.EachLine(in, func(line []byte, _ bool) { oldLines[maphash.Bytes(seed, line)] = true })
		}
		start := size
		if c.Old.Mode == git.Absent {
			write([]byte(c.Path + "\n"))
		}
		err := patchfile.EachLine(in, func(line []byte, isComplete bool) {
			if !isComplete || !oldLines[maphash.Bytes(seed, line)] {
				write(line)
			}
		})
		write([]byte("\n"))
		additions = append(additions, addition{c.Path, start, size})
		oldLines = map[uint64]bool{}
		return err
	})
	return additions, cmp.Or(err, out.Flush())
}
