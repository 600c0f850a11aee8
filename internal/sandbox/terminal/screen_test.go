package terminal

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// filterInChunks writes input to a Filter, step bytes at a time, and returns what passed.
func filterInChunks(input string, step int) string {
	var out strings.Builder
	w := Filter(&out)
	for ; input != ""; input = input[min(step, len(input)):] {
		_, _ = io.WriteString(w, input[:min(step, len(input))])
	}
	return out.String()
}

var allowedSequences = []string{
	"plain, é, 世界, 👩‍💻\r\n\t\b\a",
	"\x1b[1;38;2;1;2;3m\x1b[4:3mcolour\x1b[m",
	"\x1b[?1049h\x1b[2J\x1b[3;4H\x1b[?25l\x1b[2 q\x1b[1;20r\x1b7\x1bM\x1b8\x1b(0q\x1b(B",
	"\x1b[c\x1b[6n\x1b[?u\x1b[>1u\x1b[>4;2m\x1b[>4;m\x1b[?2026$p\x1b[18t\x1b]11;?\x1b\\",
	"\x1b]0;a title\a",
	"\x1b]8;id=1;https://example.com/a?b\x1b\\link\x1b]8;;\x1b\\",
}

var filteredSequences = map[string]struct{ input, want string }{
	"clipboard":             {"a\x1b]52;c;aGk=\ab\x1b]52;c;?\x1b\\c", "abc"},
	"a padded number":       {"a\x1b]052;c;aGk=\ab", "ab"},
	"files":                 {"a\x1b]1337;File=:aGk=\a\x1b]5113;ac=send\x1b\\\x1b]5522;type=read\x1b\\b", "ab"},
	"folder, notification":  {"a\x1b]7;file:///x\a\x1b]9;7;x\ab", "ab"},
	"other strings":         {"a\x1bP$qm\x1b\\\x1b_Gt=f;eA==\x1b\\\x1b^x\x1b\\\x1bXx\x1b\\\x1bkx\x1b\\b", "ab"},
	"tmux's passthrough":    {"a\x1bPtmux;\x1b\x1b]52;c;aGk=\a\x1b\\b", "ab"},
	"title reports, window": {"a\x1b[21t\x1b[20t\x1b[021t\x1b[23;0t\x1b[8;1;1tb", "ab"},
	"printer, checksum":     {"a\x1b[5i\x1b[?5i\x1b[1;1;1;1;1;1*yb", "ab"},
	"answerback, ZMODEM":    {"a\x05**\x18B00", "a**B00"},
	"leaving UTF-8":         {"a\x1b%@\x1b Gb", "ab"},
	"C1 in UTF-8":           {"\u009d52;c;x\u009c\u009b21t", "52;c;x21t"},
	"C1 as bytes":           {"\x9d52;c;x\x9c", "\uFFFD52;c;x\uFFFD"},
	"C1 in a title":         {"\x1b]2;a\u009c\x9d\nb\a", "\x1b]0;a\uFFFD\uFFFD b\a"},
	"half a character":      {"\xe4\xb8\x1b[ma", "\uFFFD\x1b[ma"},
	"halves do not join":    {"\x1b\x1b[5i]52;c;x\a", "]52;c;x\a"},
	"a control inside":      {"\x1b[2\r1t\x1b\n]52;c;x\a", "\r\n"},
	"a misplaced mark":      {"a\x1b[25?lb", "ab"},
	"a mode among others":   {"\x1b[?25;5522;2004h", "\x1b[?25h\x1b[?2004h"},
	"a link to a file":      {"\x1b]8;;file:///x\aa", "a"},
	"setting a colour":      {"\x1b]11;#000000\a\x1b]4;1;?;2;red\aa", "a"},
	"too long":              {"a\x1b]0;" + strings.Repeat("x", 3*maxSequence) + "\a\x1b[" + strings.Repeat("1", 3*maxSequence) + "mb", "ab"},
}

func TestFilterPassesDrawingSequences(t *testing.T) {
	for _, input := range allowedSequences {
		if got := filterInChunks(input, 1); got != input {
			t.Errorf("got %q, want %q", got, input)
		}
	}
}

func TestFilterDropsDangerousSequences(t *testing.T) {
	for name, test := range filteredSequences {
		if got := filterInChunks(test.input, 1); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// harmlessOutput describes safe output independently of the filter's own lists.
var harmlessOutput = regexp.MustCompile(`^(?:[^\x00-\x06\x10-\x1f\x7f-\x9f]` +
	`|\x1b(?:[78DEHM=>c]|[()][0AB])` +
	`|\x1b\[(?:[<-?]?[\d;:]*[ !$]?[@-hj-su]|1[468]t)` +
	`|\x1b\](?:0|4|8|1[012]);[^\x00-\x1f\x7f-\x9f]*(?:\a|\x1b\\))*$`)

func FuzzFilter(f *testing.F) {
	for _, input := range allowedSequences {
		f.Add(input, uint8(0))
	}
	for _, test := range filteredSequences {
		f.Add(test.input, uint8(2))
	}
	f.Fuzz(func(t *testing.T, input string, step uint8) {
		whole := filterInChunks(input, len(input))
		if split := filterInChunks(input, int(step)+1); split != whole {
			t.Errorf("split it gives %q, and whole %q", split, whole)
		}
		if !utf8.ValidString(whole) || !harmlessOutput.MatchString(whole) {
			t.Errorf("%q passed", whole)
		}
		var s scanner
		if s.scan([]byte(input), func(token) {}); len(s.buf) > maxSequence {
			t.Errorf("%d bytes are held", len(s.buf))
		}
	})
}

func TestNoticesAreSanitizedAndSplitNoSequence(t *testing.T) {
	const output = "\x1b[31m世\x1b]8;;https://example.com\x1b\\"
	for cut := range len(output) {
		var out strings.Builder
		s := &screen{out: &out}
		stream := s.newWriter()
		_, _ = io.WriteString(stream, output[:cut])
		s.setNotice("a\a\x1b]52;c;x", false)
		s.printLine("b\n\x1b[2J\u009b")
		_, _ = io.WriteString(stream, output[cut:])
		for _, want := range []string{"\x1b[31m", "世", "\x1b]8;;https://example.com\x1b\\", "\x1b]0;a\uFFFD\uFFFD]52;c;x\a", "b \uFFFD[2J\uFFFD\r\n"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("cut at %d: %q lacks %q", cut, out.String(), want)
			}
		}
	}
}
