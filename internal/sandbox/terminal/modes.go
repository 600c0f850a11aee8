package terminal

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// modes are what a program has changed in the terminal. Only those are undone,
// since leaving an alternate screen that was not entered moves the cursor.
type modes struct {
	private   map[int]bool // those that differ from allowedModes
	alternate int          // the mode that entered the alternate screen, or 0
	keyboards [2]keyboard  // of the main and the alternate screen
	undoings  []string     // for the rest
}

// A keyboard is one screen's state in kitty's keyboard protocol.
type keyboard struct {
	pushed int
	set    bool // below all that was pushed
}

const cursorShape = " q"

// undoing has the sequence that undoes a command, by its name.
var undoing = map[string]string{
	"h":         "\x1b[4l",
	">m":        "\x1b[>4m",
	cursorShape: "\x1b[0 q",
	"r":         "\x1b7\x1b[r\x1b8", // resetting the margins moves the cursor
}

func (m *modes) set(mode int, on bool) {
	switch {
	case mode == 47 || mode == 1047 || mode == 1049:
		if m.alternate = 0; on {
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

func (m *modes) noteEscape(body string) {
	if body == "=" {
		m.remember("\x1b>")
	}
}

func (m *modes) noteCommand(c command) {
	keys := &m.keyboards[min(m.alternate, 1)]
	switch name := c.name(); name {
	case ">u":
		keys.pushed++
	case "<u":
		keys.pushed = max(keys.pushed-max(c.number(1), 1), 0)
	case "=u":
		keys.set = keys.set || keys.pushed == 0
	default:
		if undo, ok := undoing[name]; ok {
			m.remember(undo)
		}
	}
}

func (m *modes) remember(undo string) {
	if !slices.Contains(m.undoings, undo) {
		m.undoings = append(m.undoings, undo)
	}
}

func (m *modes) undo() string {
	var out strings.Builder
	switch alternate := m.keyboards[1].undo(); {
	case m.alternate != 0:
		fmt.Fprintf(&out, "%s\x1b[?%dl", alternate, m.alternate)
	case alternate != "": // the next program to go there would find it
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
	out.WriteString(strings.Join(m.undoings, ""))
	return out.String()
}

func (k keyboard) undo() (sequences string) {
	if k.pushed > 0 {
		sequences = fmt.Sprintf("\x1b[<%du", k.pushed)
	}
	if k.set {
		sequences += "\x1b[=0u"
	}
	return sequences
}
