// Package tarstream adds two things to archive/tar: entries that hold a gob value, and streams whose size
// is not known in advance, such as a pack that git is still writing. A stream is stored as a series of
// entries with the same name, the last of which is empty.
//
// Repositories are sent to a sandbox in this form, and the resume state is stored in it.
package tarstream

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
)

const chunkSize = 1 << 20

// A Writer writes a tar archive.
type Writer struct{ *tar.Writer }

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) Writer { return Writer{tar.NewWriter(w)} }

// AddEntry writes an entry with the first header.Size bytes of content.
func (w Writer) AddEntry(header *tar.Header, content io.Reader) error {
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.CopyN(w, content, header.Size)
	return err
}

// Add is like [Writer.AddEntry] for an entry that has only a name and a size.
func (w Writer) Add(name string, size int64, content io.Reader) error {
	return w.AddEntry(&tar.Header{Name: name, Size: size}, content)
}

// AddMarker writes an empty entry.
func (w Writer) AddMarker(name string) error { return w.WriteHeader(&tar.Header{Name: name}) }

// AddGob writes an entry with the gob encoding of value. Unlike JSON, gob preserves file names that are not UTF-8.
func (w Writer) AddGob(name string, value any) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(value); err != nil {
		return err
	}
	return w.Add(name, int64(encoded.Len()), &encoded)
}

// AddStream stores the output of write as a stream, which [Reader.Stream] reads back.
func (w Writer) AddStream(name string, write func(io.Writer) error) error {
	chunks := bufio.NewWriterSize(chunkWriter{w, name}, chunkSize)
	if err := errors.Join(write(chunks), chunks.Flush()); err != nil {
		return err
	}
	return w.AddMarker(name)
}

// CopyStream stores the content of r as a stream.
func (w Writer) CopyStream(name string, r io.Reader) error {
	return w.AddStream(name, func(chunks io.Writer) error {
		_, err := io.Copy(chunks, r)
		return err
	})
}

// A chunkWriter makes an entry of each write.
type chunkWriter struct {
	archive Writer
	name    string
}

func (w chunkWriter) Write(p []byte) (int, error) {
	if err := w.archive.Add(w.name, int64(len(p)), bytes.NewReader(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A Reader reads a tar archive.
type Reader struct{ *tar.Reader }

// NewReader returns a Reader that reads from r.
func NewReader(r io.Reader) Reader { return Reader{tar.NewReader(r)} }

// RequireNext advances to the next entry. Unlike Next, it treats the end of the archive as an error.
func (r Reader) RequireNext() (*tar.Header, error) {
	header, err := r.Next()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("the copy was cut short")
	}
	return header, err
}

// Expect advances to the next entry, which must have the given name, and returns its size.
func (r Reader) Expect(name string) (size int64, err error) {
	header, err := r.RequireNext()
	if err != nil {
		return 0, err
	}
	if header.Name != name {
		return 0, fmt.Errorf("the copy has %q in place of %q", header.Name, name)
	}
	return header.Size, nil
}

// Stream passes the stream that starts at the next entry to read, and then skips whatever read has left of it.
func (r Reader) Stream(name string, read func(io.Reader) error) error {
	stream := &streamReader{archive: r, name: name}
	errRead := read(stream)
	_, errSkip := io.Copy(io.Discard, stream)
	if errors.Is(errRead, errSkip) { // read has run into the same error
		return errRead
	}
	return errors.Join(errSkip, errRead)
}

type streamReader struct {
	archive   Reader
	name      string
	remaining int64 // bytes left in the current entry
	err       error
}

func (r *streamReader) Read(p []byte) (int, error) {
	if r.remaining == 0 && r.err == nil {
		r.remaining, r.err = r.archive.Expect(r.name)
		if r.remaining == 0 && r.err == nil {
			r.err = io.EOF
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.archive.Read(p)
	r.remaining -= int64(n)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, r.err
}
