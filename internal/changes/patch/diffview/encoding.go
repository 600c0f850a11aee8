package diffview

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// textBlobs has the IDs of the blobs with one side of a file's diff.
type textBlobs struct {
	raw     string
	decoded string // the content in UTF-8 if it looks like UTF-16, and otherwise the same as raw
	// ambiguous is set if decoding has produced a character beyond Latin-1. The two bytes of such a character
	// may be ASCII, so the file could also be a script that only pretends to be UTF-16.
	ambiguous bool
}

func (t textBlobs) isUTF16() bool { return t.decoded != t.raw }

// loadText returns the text to show for an entry. It stores new blobs where needed.
func (v View) loadText(ctx context.Context, entry git.Entry) (textBlobs, error) {
	if !entry.IsBlob() {
		var content string
		if entry.Mode == git.Submodule {
			content = "Subproject commit " + entry.ID + "\n"
		}
		id, err := v.Repo.WriteBlob(ctx, strings.NewReader(content))
		return textBlobs{raw: id, decoded: id}, err
	}
	text := textBlobs{raw: entry.ID, decoded: entry.ID}
	err := v.Repo.EachBlob(ctx, []string{entry.ID}, func(_ int, content io.Reader) error {
		in := bufio.NewReader(content)
		start, _ := in.Peek(4) // A shorter file does not count as UTF-16.
		utf16 := detectUTF16(start)
		if utf16 == nil {
			return nil
		}
		var detector nonLatin1Detector
		id, err := v.Repo.WriteBlob(ctx, io.TeeReader(utf16.NewDecoder().Reader(in), &detector))
		text.decoded, text.ambiguous = id, detector.found
		return err
	})
	return text, err
}

// detectUTF16 recognises UTF-16 by a byte order mark, or by two Latin-1 characters at the start. It returns nil for other text.
func detectUTF16(start []byte) encoding.Encoding {
	switch {
	case len(start) < 4:
	case bytes.HasPrefix(start, []byte("\xff\xfe")), start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(start, []byte("\xfe\xff")), start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// A nonLatin1Detector records whether the UTF-8 that is written to it has a character beyond Latin-1.
type nonLatin1Detector struct{ found bool }

func (d *nonLatin1Detector) Write(p []byte) (int, error) {
	const minLeadByte = 0xc4 // the first byte of U+0100
	d.found = d.found || slices.ContainsFunc(p, func(b byte) bool { return b >= minLeadByte })
	return len(p), nil
}

// copyAsUTF8 copies r to w, and writes each byte that is not valid UTF-8 as an escape like \xe4. Otherwise a
// terminal or a JSON encoder would drop or replace that byte.
func copyAsUTF8(w io.Writer, r io.Reader) error {
	in, out := bufio.NewReader(r), bufio.NewWriter(w)
	for {
		char, size, err := in.ReadRune()
		switch {
		case errors.Is(err, io.EOF):
			return out.Flush()
		case err != nil:
			return err
		case char == utf8.RuneError && size == 1:
			// Neither call can fail, since the byte is still in the buffer.
			_ = in.UnreadRune()
			b, _ := in.ReadByte()
			_, err = fmt.Fprintf(out, `\x%02x`, b)
		default:
			_, err = out.WriteRune(char)
		}
		if err != nil {
			return err
		}
	}
}
