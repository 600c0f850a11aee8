package repo

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
)

// What Send writes is a tar. Each repository has these entries, in this order.
const (
	manifestEntry = "manifest"
	packEntry     = "pack"        // in pieces, since its size is not known ahead; the last is empty
	startEntry    = "start.patch" // for a resume
	changesEntry  = "changes.patch"
	fileEntry     = "file"  // with a slash and a path; none for a resume
	extraEntry    = "extra" // likewise, and for a resume too
	doneEntry     = "done"

	stateEntry = "state" // for a resume, after the last repository; in pieces, like a pack
	endEntry   = "end"
)

// A manifest is all that is sent of a .git besides its objects. It travels as gob,
// since JSON would change a name that is not UTF-8.
type manifest struct {
	Name        string
	FromPatches bool   // and from Base, not from files: for a resume or a fix
	Format      string // sha1 or sha256
	Branch      string // in full; "" if HEAD is detached
	Base        string // "" with no commit yet
	Merging     []string
	Kept        []string // for a resume, the user's commits that the agent's git folder leads to
	Refs        []ref
	Shallow     []string
	Exclude     []byte // info/exclude
	Index       []entry

	UserName, UserEmail string
}

type ref struct {
	Name, ID string
	Target   string // of a symbolic one
}

// tips returns the objects that all of the history leads from.
func (m manifest) tips() []string {
	var ids []string
	if m.Base != "" {
		ids = append(ids, m.Base)
	}
	for _, ref := range m.Refs {
		ids = append(ids, ref.ID)
	}
	return slices.Concat(ids, m.Merging, m.Kept)
}

// given returns the refs that the copy starts with, in the form of a snapshot's.
func (m manifest) given() map[string]string {
	refs := map[string]string{}
	for _, ref := range m.Refs {
		if refs[ref.Name] = ref.ID; ref.Target != "" {
			refs[ref.Name] = symbolic + ref.Target
		}
	}
	if m.Branch != "" && m.Base != "" {
		refs[m.Branch] = m.Base
	}
	return refs
}

type archiveWriter struct{ *tar.Writer }

func (w archiveWriter) add(name string, size int64, content io.Reader) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Size: size}); err != nil {
		return err
	}
	_, err := io.CopyN(w, content, size)
	return err
}

func (w archiveWriter) mark(name string) error { return w.WriteHeader(&tar.Header{Name: name}) }

func (w archiveWriter) addManifest(m manifest) error {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(m); err != nil {
		return err
	}
	return w.add(manifestEntry, int64(b.Len()), &b)
}

// addPieces is for content whose size is not known ahead.
func (w archiveWriter) addPieces(name string, write func(io.Writer) error) error {
	pieces := bufio.NewWriterSize(pieceWriter{w, name}, 1<<20)
	if err := errors.Join(write(pieces), pieces.Flush()); err != nil {
		return err
	}
	return w.mark(name)
}

type pieceWriter struct {
	to   archiveWriter
	name string
}

func (w pieceWriter) Write(p []byte) (int, error) {
	if err := w.to.add(w.name, int64(len(p)), bytes.NewReader(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

type archiveReader struct{ *tar.Reader }

// next fails at the archive's end, which comes only after endEntry.
func (r archiveReader) next() (*tar.Header, error) {
	header, err := r.Next()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("the copy was cut short")
	}
	return header, err
}

func (r archiveReader) expect(name string) (size int64, err error) {
	header, err := r.next()
	if err != nil {
		return 0, err
	}
	if header.Name != name {
		return 0, fmt.Errorf("the copy has %q in place of %q", header.Name, name)
	}
	return header.Size, nil
}

// A pieceReader joins what addPieces has written.
type pieceReader struct {
	from archiveReader
	name string
	left int64
	err  error
}

func (r *pieceReader) Read(p []byte) (int, error) {
	if r.left == 0 && r.err == nil {
		if r.left, r.err = r.from.expect(r.name); r.left == 0 && r.err == nil {
			r.err = io.EOF
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.from.Read(p)
	if r.left -= int64(n); !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, r.err
}
