package terminal

import (
	"io"
	"testing"
)

func TestUndoResetsOnlyChangedModes(t *testing.T) {
	for output, want := range map[string]string{
		"": "",
		"\x1b[?1049h\x1b[?25l\x1b[>1u\x1b[<u\x1b[?25h\x1b[?1049l": "",
		"\x1b[>1u\x1b[?1049h\x1b[>1u\x1b[>3u":                     "\x1b[<2u\x1b[?1049l\x1b[<1u",
		"\x1b[?1049h\x1b[=1u\x1b[?1049l":                          "\x1b[?1049h\x1b[=0u\x1b[?1049l",
		"\x1b[?25;7l\x1b[?1003;1006;2004h":                        "\x1b[?7h\x1b[?25h\x1b[?1003l\x1b[?1006l\x1b[?2004l",
		"\x1b=\x1b[>4;2m\x1b[5 q\x1b[2;9r\x1b[3;9r":               "\x1b>\x1b[>4m\x1b[0 q\x1b7\x1b[r\x1b8",
	} {
		s := &screen{out: io.Discard}
		_, _ = io.WriteString(s.newWriter(), output)
		if got := s.modes.undo(); got != want {
			t.Errorf("after %q: got %q, want %q", output, got, want)
		}
	}
}
