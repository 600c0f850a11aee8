package terminal

import (
	"testing"
)

func TestKeyDetectorIgnoresTerminalReports(t *testing.T) {
	for want, inputs := range map[bool][]string{
		true: {"a", "é", "\r", "\x03", "\x7f", "\x1b", "\x1bb", "\x1b]", "\x1b]typed fast", "\x1b[A", "\x1bOA", "\x1b[1;5C", "\x1b[3~", "\x1b[97;5u", "\x1b[200~", "\x1b[Ix"},
		false: {
			"\x1b[I", "\x1b[O", "\x1b[<35;1;2M", "\x1b[<0;1;2m", "\x1b[M !\xff", "\x1b[32;1;2M", "\x1b[?62;4c", "\x1b[>0;1;0c", "\x1b[12;40R",
			"\x1b[0n", "\x1b[?1u", "\x1b[?2026;2$y", "\x1b[8;24;80t", "\x1b]11;rgb:00/00/00\a", "\x1b]10;rgb:00/00/00\x1b\\", "\x1bP>|xterm\x1b\\",
		},
	} {
		for _, input := range inputs {
			var keys keyDetector
			var got bool
			for i := range len(input) {
				got = keys.feed([]byte{input[i]}) || got
			}
			got = keys.flush() || got
			if got != want {
				t.Errorf("%q: got %v, want %v", input, got, want)
			}
		}
	}
}
