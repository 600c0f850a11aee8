package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"iter"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// Secrets returns words for a real one that text holds, like "the credential claude", or "".
// It is given at most 512 KiB at a time.
type Secrets func(ctx context.Context, text []byte) (string, error)

const (
	// maxSearch fits in a call of the admin API.
	maxSearch = 512 << 10
	// searchOverlap is longer than any token.
	searchOverlap = 32 << 10
	// maxSecrets are named. More would only take longer.
	maxSecrets = 20
)

var standIn = regexp.MustCompile(inject.StandInPrefix + `[a-z2-7]{26}`)

// findCredentials refuses the files that hold a real credential or a stand-in, and returns them.
// It searches only what is new.
func (p *part) findCredentials(ctx context.Context, before listing) (map[string]bool, error) {
	holding := map[string]bool{}
	file, err := os.Create(p.scratch.path(additionsFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	additions, err := p.writeAdditions(ctx, file, before)
	if err != nil || len(additions) == 0 {
		return holding, err
	}
	// Nearly always there is none, which one search of all shows.
	if held, err := p.holds(ctx, io.NewSectionReader(file, 0, additions[len(additions)-1].end)); held == "" {
		return holding, err
	}
	for _, a := range additions {
		held, errFile := p.holds(ctx, io.NewSectionReader(file, a.start, a.end-a.start))
		if held == "" && errFile == nil {
			continue
		}
		inName, errName := p.holds(ctx, strings.NewReader(a.path))
		if err := cmp.Or(errFile, errName); err != nil {
			return nil, err
		}
		if holding[a.path] = true; inName != "" {
			p.refuse("", "a file's name holds "+inName)
			p.holdsSecret = true // since other findings would repeat that name
		} else {
			p.refuse(a.path, "it holds "+held)
		}
		if len(holding) >= maxSecrets {
			p.holdsSecret = true
			break
		}
	}
	if len(holding) == 0 { // it is in no file alone
		p.refuse("", "the changes hold a real credential or a stand-in, split between files")
		p.holdsSecret = true
	}
	return holding, nil
}

// An addition is where a file's new lines are, after its name if that is new.
type addition struct {
	path       string
	start, end int64
}

func (p *part) writeAdditions(ctx context.Context, to io.Writer, before listing) ([]addition, error) {
	var blobs []change // with now alone for a new content, and was alone for the old one before it
	var ids []string
	known := before.ids()
	for _, c := range p.changes {
		if !c.now.isBlob() {
			continue
		}
		if known[c.now.id] { // it has been moved or copied
			blobs, ids = append(blobs, change{was: c.now}), append(ids, c.now.id)
		} else if c.was.isBlob() {
			blobs, ids = append(blobs, change{was: c.was}), append(ids, c.was.id)
		}
		blobs, ids = append(blobs, c), append(ids, c.now.id)
	}

	var additions []addition
	var size int64
	out, in, seed, old := bufio.NewWriter(to), bufio.NewReaderSize(nil, searchOverlap), maphash.MakeSeed(), map[uint64]bool{}
	write := func(text []byte) {
		_, _ = out.Write(text) // Flush has its error
		size += int64(len(text))
	}
	err := p.scratch.eachBlob(ctx, ids, func(i int, content io.Reader) error {
		in.Reset(content)
		c, start := blobs[i], size
		if c.path == "" {
			return eachLine(in, func(line []byte, _ bool) { old[maphash.Bytes(seed, line)] = true })
		}
		if c.was.mode == git.Absent {
			write([]byte(c.path + "\n"))
		}
		err := eachLine(in, func(line []byte, whole bool) {
			if !whole || !old[maphash.Bytes(seed, line)] {
				write(line)
			}
		})
		write([]byte("\n"))
		additions, old = append(additions, addition{c.path, start, size}), map[uint64]bool{}
		return err
	})
	return additions, cmp.Or(err, out.Flush())
}

// eachLine gives a line that is too long for in as pieces, none of which is whole.
func eachLine(in *bufio.Reader, take func(line []byte, whole bool)) error {
	for amid := false; ; {
		line, err := in.ReadSlice('\n')
		full := errors.Is(err, bufio.ErrBufferFull)
		take(line, !amid && !full)
		if amid = full; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !full {
			return err
		}
	}
}

// holds returns words for a credential or a stand-in in r, or "".
func (p *part) holds(ctx context.Context, r io.Reader) (string, error) {
	var window bytes.Buffer
	for {
		if _, err := window.ReadFrom(io.LimitReader(r, int64(maxSearch-window.Len()))); err != nil {
			return "", err
		}
		for text := range readings(window.Bytes()) {
			if standIn.Match(text) {
				return "a stand-in", nil
			}
			if held, err := p.secrets(ctx, text); held != "" || err != nil {
				return held, err
			}
		}
		if window.Len() < maxSearch {
			return "", nil
		}
		window.Next(maxSearch - searchOverlap)
	}
}

// readings yields text as it is, and then as UTF-16, with lines joined and with base64 decoded.
// Those come in as few pieces as fit in a search.
func readings(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		narrow := bytes.ReplaceAll(text, []byte{0}, nil)
		others := secrets.Unwrapped(string(narrow))
		if len(narrow) < len(text) {
			others = append(others, narrow)
		}
		piece := slices.Clip(text)
		for _, other := range others {
			if len(piece)+len(other) >= maxSearch {
				if !yield(piece) {
					return
				}
				piece = other[:min(len(other), maxSearch)]
			} else {
				piece = append(append(piece, '\n'), other...)
			}
		}
		yield(piece)
	}
}
