package terminal

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A modeTracker records which terminal modes a program has changed. Only those are undone, because
// an unneeded reset has side effects: leaving an alternate screen that was never entered moves the
// cursor.
type modeTracker struct {
	private       map[int]bool     // DEC private modes that differ from their default
	alternate     int              // the mode that entered the alternate screen, or 0
	keyboards     [2]kittyKeyboard // for the main and the alternate screen
	undoSequences []string         // sequences that undo all other changes
}

// A kittyKeyboard is one screen's state in kitty's keyboard protocol.
type kittyKeyboard struct {
	pushed int  // entries on the stack of flags
	set    bool // whether the flags beneath the stack were changed
}

const cursorShape = " q"

// undoByCSI maps the name of a control sequence to the sequence that undoes it.
var undoByCSI = map[string]string{
	"h":         "\x1b[4l",
	">m":        "\x1b[>4m",
	cursorShape: "\x1b[0 q",
	// Resetting the margins moves the cursor, so the cursor is saved and restored.
	"r": "\x1b7\x1b[r\x1b8",
}

func (m *modeTracker) trackPrivateMode(mode int, on bool) {
	switch {
	case mode == 47 || mode == 1047 || mode == 1049:
		m.alternate = 0
		if on {
			m.alternate = mode
		}
	case on == allowedModes[mode]:
		delete(m.private, mode)
	case m.private == nil:
		m.private = map[int]bool{mode: on}
	default:
		m.private[mode] = on
	}
}

func (m *modeTracker) trackEscape(body string) {
	if body == "=" {
		m.addUndo("\x1b>")
	}
}

func (m *modeTracker) trackCSI(c csiSequence) {
	keys := &m.keyboards[min(m.alternate, 1)]
	switch name := c.name(); name {
	case ">u":
		keys.pushed++
	case "<u":
		keys.pushed = max(keys.pushed-max(c.number(1), 1), 0)
	case "=u":
		keys.set = keys.set || keys.pushed == 0
	default:
		if undo, ok := undoByCSI[name]; ok {
			m.addUndo(undo)
		}
	}
}

func (m *modeTracker) addUndo(undo string) {
	if !slices.Contains(m.undoSequences, undo) {
		m.undoSequences = append(m.undoSequences, undo)
	}
}

// undo returns the sequences that restore every changed mode.
func (m *modeTracker) undo() string {
	var out strings.Builder
	switch alternate := m.keyboards[1].undo(); {
	case m.alternate != 0:
		fmt.Fprintf(&out, "%s\x1b[?%dl", alternate, m.alternate)
	case alternate != "":
		// The next program to use the alternate screen would inherit its keyboard state.
		out.WriteString("\x1b[?1049h" + alternate + "\x1b[?1049l")
	}
	out.WriteString(m.keyboards[0].undo())
	for _, mode := range slices.Sorted(maps.Keys(m.private)) {
		if m.private[mode] {
			fmt.Fprintf(&out, "\x1b[?%dl", mode)
		} else {
			fmt.Fprintf(&out, "\x1b[?%dh", mode)
		}
	}
	out.WriteString(strings.Join(m.undoSequences, ""))
	return out.String()
}

func (k kittyKeyboard) undo() (sequences string) {
	if k.pushed > 0 {
		sequences = fmt.Sprintf("\x1b[<%du", k.pushed)
	}
	if k.set {
		sequences += "\x1b[=0u"
	}
	return sequences
}
