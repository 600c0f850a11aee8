package terminal

import "regexp"

// keySequences matches the control sequences that keys and pasting produce in xterm, rxvt, the Linux
// console and kitty. It leaves out R, which can be F3 but is usually a cursor position report.
var keySequences = regexp.MustCompile(`^[\d;:]*[A-FHPQSZ[~^@u]$|^[a-d]$`)

// A keyDetector tells a person's key presses from the replies and reports that a terminal sends on its
// own.
type keyDetector struct {
	scanner scanner
	skip    int // remaining bytes of an X10 mouse report, which follow its sequence
}

// feed scans more input, and reports whether it completes a key press.
func (k *keyDetector) feed(input []byte) (found bool) {
	for _, b := range input {
		if k.skip > 0 {
			k.skip--
			continue
		}
		k.scanner.step(b, func(t token) {
			switch t.kind {
			case tokenText, tokenControl, tokenEscape:
				found = true
			case tokenCSI:
				if string(t.body) == "M" {
					k.skip = 3
				}
				found = found || keySequences.Match(t.body)
			case tokenOSC, tokenOpaque:
			}
		})
	}
	return found
}

// flush is called after pollInterval without input. It reports whether the input ended in a key that
// looks like the start of a sequence, as Esc and Alt-] do.
func (k *keyDetector) flush() bool {
	if k.scanner.state == tokenText || k.scanner.state == tokenCSI && len(k.scanner.buf) > 0 {
		// Inside a control sequence the detector keeps waiting: the rest of a report may be slow, and
		// any letter will end it.
		return false
	}
	k.scanner.reset(tokenText)
	return true
}
