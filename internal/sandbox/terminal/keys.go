package terminal

import "regexp"

// keyCommands are the control sequences of keys and of a paste: xterm's, rxvt's
// and the Linux console's, and kitty's. R is F3 too, but mostly the cursor's place.
var keyCommands = regexp.MustCompile(`^[\d;:]*[A-FHPQSZ[~^@u]$|^[a-d]$`)

// A keyFinder tells a person's keys from a terminal's answers and reports.
type keyFinder struct {
	pieces scanner
	skip   int // bytes left of an X10 mouse report, which follow its sequence
}

// find reports whether the next part of the input completes a key.
func (k *keyFinder) find(input []byte) (found bool) {
	for _, b := range input {
		if k.skip > 0 {
			k.skip--
			continue
		}
		k.pieces.step(b, func(p piece) {
			switch p.kind {
			case text, control, esc:
				found = true
			case csi:
				if string(p.body) == "M" {
					k.skip = 3
				}
				found = found || keyCommands.Match(p.body)
			case osc, opaque:
			}
		})
	}
	return found
}

// pause is for when no input has come for a tick. It reports whether the input
// ended in a key that only looked like the start of a sequence, as Esc and Alt-] do.
func (k *keyFinder) pause() bool {
	if k.pieces.open == text || k.pieces.open == csi && len(k.pieces.held) > 0 {
		return false // the rest of a report may be slow, and any letter ends it
	}
	k.pieces.begin(text)
	return true
}
