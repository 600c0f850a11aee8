package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/git"
	"github.com/sandstile/sandstile/internal/token"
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

// findSecrets searches only what is new, so that a dummy key among the user's own tests
// does not keep its file from being changed or moved.
func (p *part) findSecrets(ctx context.Context, before listing) error {
	file, err := os.Create(p.scratch.path(additionsFile))
	if err != nil {
		return err
	}
	defer file.Close()
	additions, err := p.writeAdditions(ctx, file, before)
	if err != nil || len(additions) == 0 {
		return err
	}
	// Nearly always there is none, which one search of all shows.
	if held, err := p.holds(ctx, io.NewSectionReader(file, 0, additions[len(additions)-1].end)); held == "" {
		return err
	}
	for _, a := range additions {
		held, errFile := p.holds(ctx, io.NewSectionReader(file, a.start, a.end-a.start))
		if held == "" && errFile == nil {
			continue
		}
		inName, errName := p.holds(ctx, strings.NewReader(a.path))
		if err := cmp.Or(errFile, errName); err != nil {
			return err
		}
		if p.holdsSecret = true; inName != "" {
			p.refuse("", "a file's name holds "+inName)
		} else {
			p.refuse(a.path, "it holds "+held)
		}
		if len(p.Refused) >= maxSecrets {
			break
		}
	}
	return nil
}

// An addition is where a file's new lines are, after its name if that is new.
type addition struct {
	path       string
	start, end int64
}

func (p *part) writeAdditions(ctx context.Context, to io.Writer, before listing) ([]addition, error) {
	var blobs []change // with now alone for a new content, and was alone for the old one before it
	var ids []string
	known := map[string]bool{}
	for _, e := range before {
		known[e.id] = true
	}
	for _, c := range p.changes {
		if c.now.mode == git.Absent || c.now.mode == git.Submodule {
			continue
		}
		if known[c.now.id] { // it has been moved or copied
			blobs, ids = append(blobs, change{was: c.now}), append(ids, c.now.id)
		} else if c.was.mode != git.Absent && c.was.mode != git.Submodule {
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
		if standIn.Match(window.Bytes()) {
			return "a stand-in", nil
		}
		if held, err := p.secrets(ctx, window.Bytes()); held != "" || err != nil {
			return held, err
		}
		if kind := token.In(window.String()); kind != token.None {
			return "what looks like " + string(kind), nil
		}
		if window.Len() < maxSearch {
			return "", nil
		}
		window.Next(maxSearch - searchOverlap)
	}
}
