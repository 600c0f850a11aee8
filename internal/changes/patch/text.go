package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// writeWhole writes all of one file's diff as text, whatever the file holds. A file that needs
// consent because of its new name is shown as if it were new.
func (p *part) writeWhole(ctx context.Context, w io.Writer, f File) error {
	if p.isKeyStore(f) {
		_, err := fmt.Fprintln(w, "All of it is a secret, so it is not shown.")
		return err
	}
	var notes []string
	was, now := f.was, f.now
	if f.NeedsConsent && f.Was != "" {
		was, notes = entry{mode: git.Absent}, append(notes, fmt.Sprintf("It was %q. This is all that it holds under its new name.", f.Was))
	}
	for _, side := range []struct {
		label string
		mode  git.Mode
	}{{"old", was.mode}, {"new", now.mode}} {
		if was.mode != now.mode && side.mode != git.Absent && side.mode != git.Regular {
			notes = append(notes, side.label+" mode "+string(side.mode))
		}
	}
	before, errBefore := p.scratch.readText(ctx, was)
	after, errAfter := p.scratch.readText(ctx, now)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return err
	}
	if before.decoded == before.raw && after.decoded == after.raw {
		return p.writeMaskedHunks(ctx, w, f.Path, notes, before.raw, after.raw)
	}

	notes = append(notes, "This is decoded from UTF-16.")
	if before.decoded == after.decoded {
		notes = append(notes, "Only the encoding changes.")
	}
	if err := p.writeMaskedHunks(ctx, w, f.Path, notes, before.decoded, after.decoded); err != nil || !after.ambiguous {
		return err
	}
	return p.writeMaskedHunks(ctx, w, f.Path, []string{"This is the same change byte by byte, as a program that does not know UTF-16 reads it."}, before.raw, after.raw)
}

// A text is a file's content, as the ids of blobs.
type text struct {
	raw, decoded string // which differ only for UTF-16
	// ambiguous is set if decoding has joined bytes that could be a script of their own.
	ambiguous bool
}

func (s *scratch) readText(ctx context.Context, e entry) (t text, err error) {
	store := func(content io.Reader) (string, error) {
		return s.Text(ctx, content, "hash-object", "-w", "--no-filters", "--stdin")
	}
	if e.mode == git.Absent || e.mode == git.Submodule {
		var content string
		if e.mode == git.Submodule {
			content = "Subproject commit " + e.id + "\n"
		}
		t.raw, err = store(strings.NewReader(content))
		return text{raw: t.raw, decoded: t.raw}, err
	}
	t = text{raw: e.id, decoded: e.id}
	err = s.eachBlob(ctx, []string{e.id}, func(_ int, content io.Reader) (err error) {
		in := bufio.NewReader(content)
		head, _ := in.Peek(4) // a shorter file is not taken for UTF-16
		if utf16 := utf16Of(head); utf16 != nil {
			t.decoded, err = store(io.TeeReader(utf16.NewDecoder().Reader(in), wideWatcher{&t.ambiguous}))
		}
		return err
	})
	return t, err
}

// utf16Of goes by a byte order mark, or by two characters of Latin-1. It returns nil for other text.
func utf16Of(head []byte) encoding.Encoding {
	switch {
	case len(head) < 4:
	case bytes.HasPrefix(head, []byte("\xff\xfe")), head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(head, []byte("\xfe\xff")), head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// A wideWatcher notes whether the UTF-8 that it is given has a character beyond Latin-1.
type wideWatcher struct{ seen *bool }

func (w wideWatcher) Write(p []byte) (int, error) {
	const firstWide = 0xc4 // which starts U+0100
	for _, b := range p {
		*w.seen = *w.seen || b >= firstWide
	}
	return len(p), nil
}

// writeHunks writes some lines of explanation, and then the diff of two blobs without its header.
func (s *scratch) writeHunks(ctx context.Context, w io.Writer, notes []string, from, to string) error {
	for _, note := range notes {
		if _, err := fmt.Fprintln(w, note); err != nil {
			return err
		}
	}
	out, err := s.output(ctx, nil, "diff", "--text", "--no-ext-diff", "--no-textconv", from, to)
	if err != nil {
		return err
	}
	defer out.Close()
	in := bufio.NewReader(out)
	for line := ""; !strings.HasPrefix(line, "+++ "); {
		if line, err = in.ReadString('\n'); errors.Is(err, io.EOF) { // the blobs are the same
			return nil
		} else if err != nil {
			return err
		}
	}
	return copyAsText(w, in)
}

// copyAsText spells out each byte that is not UTF-8, like \xe4, so that no reader loses it.
func copyAsText(w io.Writer, r io.Reader) error {
	in, out := bufio.NewReader(r), bufio.NewWriter(w)
	for {
		letter, size, err := in.ReadRune()
		switch {
		case errors.Is(err, io.EOF):
			return out.Flush()
		case err != nil:
			return err
		case letter == utf8.RuneError && size == 1:
			_ = in.UnreadRune() // both steps go over what has just been read
			b, _ := in.ReadByte()
			_, err = fmt.Fprintf(out, `\x%02x`, b)
		default:
			_, err = out.WriteRune(letter)
		}
		if err != nil {
			return err
		}
	}
}
