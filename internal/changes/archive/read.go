package archive

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
)

// A Record is one part of an archive: either a repository's header with its patches, or the resume state.
// Its readers are valid only until the iteration moves on.
type Record struct {
	Header
	// Patches has the start patch and the changes patch of the work tree, and then those of each version.
	// Reading one skips whatever is left of the ones before it.
	Patches []io.Reader
	// State is set only in the record of the resume state, which has no other field set.
	State io.Reader
}

// Records yields the records of an archive. Like [Read], it ends with an error if r is malformed or incomplete.
func Records(r io.Reader) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err := readRecords(bufio.NewReaderSize(r, 64<<10), func(record Record) bool { return yield(record, nil) })
		if err != nil {
			yield(Record{}, err)
		}
	}
}

func readRecords(r *bufio.Reader, yield func(Record) bool) error {
	firstLine, err := readLine(r)
	if err != nil {
		return err
	}
	if firstLine != format1Line && firstLine != format2Line {
		return fmt.Errorf("%w, or come from a later version of Sandstile", errMalformed)
	}

	seen, headerBytes := map[string]bool{}, 0
	for {
		if next, _ := r.Peek(len(statePrefix)); string(next) == statePrefix {
			state := &stateReader{r: r}
			if !yield(Record{State: state}) {
				return nil
			}
			if _, err := io.Copy(io.Discard, state); err != nil {
				return err
			}
			return expectEOF(r)
		}

		line, err := readLine(r)
		if err != nil {
			return err
		}
		if line == endLine {
			return expectEOF(r)
		}
		header, err := parseHeader(line)
		if err != nil {
			return err
		}
		headerBytes += len(line)
		if seen[header.Name] || len(seen) == maxRepositories || headerBytes > maxHeaderBytes {
			return fmt.Errorf("%w: %s is one repository too many", errMalformed, header.Name)
		}
		seen[header.Name] = true

		record := Record{Header: header}
		var last *section
		for _, size := range header.patchSizes() {
			last = &section{r: r, remaining: size, previous: last}
			record.Patches = append(record.Patches, last)
		}
		if !yield(record) {
			return nil
		}
		if _, err := io.Copy(io.Discard, last); err != nil {
			return err
		}
	}
}

func readLine(r *bufio.Reader) (string, error) {
	var line []byte
	for {
		chunk, err := r.ReadSlice('\n')
		line = append(line, chunk...)
		switch {
		case len(line) > maxLineBytes:
			return "", fmt.Errorf("%w: a line is too long", errMalformed)
		case errors.Is(err, io.EOF):
			return "", errTruncated
		case !errors.Is(err, bufio.ErrBufferFull):
			return string(line), err
		}
	}
}

func expectEOF(r *bufio.Reader) error {
	_, err := r.ReadByte()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("%w: something follows their end", errMalformed))
}

// A section is like an io.LimitedReader, but fails if the underlying reader ends early.
type section struct {
	r         io.Reader
	remaining int64
	previous  *section // comes before this one in r; nil once it has been skipped
}

func (s *section) Read(p []byte) (int, error) {
	if s.previous != nil {
		if _, err := io.Copy(io.Discard, s.previous); err != nil {
			return 0, err
		}
		s.previous = nil
	}
	if s.remaining == 0 {
		return 0, io.EOF
	}
	n, err := s.r.Read(p[:min(int64(len(p)), s.remaining)])
	s.remaining -= int64(n)
	if s.remaining > 0 && errors.Is(err, io.EOF) {
		err = errTruncated
	}
	return n, err
}

// A stateReader joins the chunks of the resume state. It returns io.EOF once it has read the archive's end line.
type stateReader struct {
	r     *bufio.Reader
	chunk section
	err   error
}

func (s *stateReader) Read(p []byte) (int, error) {
	if s.chunk.remaining == 0 && s.err == nil {
		s.err = s.nextChunk()
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.chunk.Read(p)
}

func (s *stateReader) nextChunk() error {
	line, err := readLine(s.r)
	if err != nil {
		return err
	}
	if line == endLine {
		return io.EOF
	}
	number, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), statePrefix)
	size, err := strconv.ParseInt(number, 10, 64)
	if !ok || err != nil || size <= 0 {
		return fmt.Errorf("%w: the size of their state is not valid", errMalformed)
	}
	s.chunk = section{r: s.r, remaining: size}
	return nil
}
