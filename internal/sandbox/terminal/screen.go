package terminal

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

const (
	pushTitle = "\x1b[22;0t"
	// popTitle restores the saved title. It first clears the title, for terminals that have no title
	// stack.
	popTitle = "\x1b]0;\a\x1b[23;0t"
	// resetAttributes turns off colours, hidden text and line drawing.
	resetAttributes = "\x1b[0m\x1b(B\x0f"
	endLink         = "\x1b]8;;\x1b\\"
)

// A screen filters a program's output on its way to the user's terminal. It writes only complete
// characters and sequences, so Sandstile's own messages never land in the middle of one.
type screen struct {
	mu      sync.Mutex
	out     io.Writer
	buf     bytes.Buffer // pending output
	modes   modeTracker
	title   string // the latest title that the program set
	notice  string // Sandstile's notice, which replaces the title while it is not empty
	midLine bool
	inLink  bool
	closed  bool
}

// newWriter returns a writer for one stream of untrusted output. Each stream has its own scanner, so
// that stdout and stderr cannot complete each other's sequences.
func (s *screen) newWriter() io.Writer {
	var tokens scanner
	return writerFunc(func(p []byte) (int, error) {
		if err := s.write(func() { tokens.scan(p, s.filterToken) }); err != nil {
			return 0, err
		}
		return len(p), nil
	})
}

// write calls fill with the lock held, and then sends what fill put into s.buf.
func (s *screen) write(fill func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buf.Reset()
	fill()
	_, err := s.buf.WriteTo(s.out)
	return err
}

// filterToken adds a token to s.buf if it is allowed.
func (s *screen) filterToken(t token) {
	if s.closed {
		return
	}
	switch t.kind {
	case tokenText:
		s.buf.Write(t.body)
		s.midLine = true
	case tokenControl:
		if strings.IndexByte(allowedControls, t.body[0]) >= 0 {
			s.buf.Write(t.body)
			s.midLine = s.midLine && t.body[0] != '\n'
		}
	case tokenEscape:
		s.filterEscape(string(t.body))
	case tokenCSI:
		s.filterCSI(string(t.body))
	case tokenOSC:
		s.filterOSC(string(t.body))
	case tokenOpaque:
	}
}

func (s *screen) filterEscape(body string) {
	if !allowedEscapes.MatchString(body) {
		return
	}
	s.buf.WriteString("\x1b" + body)
	s.modes.trackEscape(body)
	// On some terminals a full reset also resets the title.
	if body == "c" && s.notice != "" {
		s.setTitle(s.notice)
	}
}

func (s *screen) filterCSI(body string) {
	switch c := parseCSI(body); {
	case !c.isAllowed():
	case c.name() == "?h", c.name() == "?l":
		for parameter := range strings.SplitSeq(c.parameters, ";") {
			mode, _ := strconv.Atoi(parameter)
			if _, allowed := allowedModes[mode]; allowed {
				fmt.Fprintf(&s.buf, "\x1b[?%d%s", mode, c.final)
				s.modes.trackPrivateMode(mode, c.final == "h")
			}
		}
	default:
		s.buf.WriteString("\x1b[" + body)
		s.modes.trackCSI(c)
	}
}

func (s *screen) filterOSC(body string) {
	number, rest, _ := strings.Cut(body, ";")
	if titleOSC[number] {
		s.title = sanitize(rest)
		if s.notice == "" {
			s.setTitle(s.title)
		}
		return
	}
	pattern, known := allowedOSC[number]
	allowed := known && pattern.MatchString(rest)
	if number == hyperlinkOSC {
		// The open link must end, or the text of the refused link would become part of it.
		if s.inLink && !allowed {
			s.buf.WriteString(endLink)
		}
		s.inLink = allowed && strings.Contains(rest, "://")
	}
	if allowed {
		s.buf.WriteString("\x1b]" + body + "\x1b\\")
	}
}

func (s *screen) setTitle(title string) { s.buf.WriteString("\x1b]0;" + title + "\a") }

func (s *screen) setNotice(notice string, ring bool) {
	notice = sanitize(notice)
	// The error is ignored, because a terminal that is gone ends the run anyway.
	_ = s.write(func() {
		switch {
		case s.closed:
			return
		case notice == s.notice:
		case notice != "":
			s.setTitle(notice)
		case s.title != "":
			s.setTitle(s.title)
		default:
			s.buf.WriteString(popTitle + pushTitle)
		}
		s.notice = notice
		if ring {
			s.buf.WriteByte(bellByte)
		}
	})
}

func (s *screen) printLine(line string) {
	_ = s.write(func() {
		s.startLine()
		s.buf.WriteString("\x1b[K" + sanitize(line) + "\r\n")
	})
}

// startLine moves to a fresh line and resets the attributes, so that the program cannot hide or
// disguise what follows.
func (s *screen) startLine() {
	if s.inLink {
		s.buf.WriteString(endLink)
	}
	s.buf.WriteString(resetAttributes + "\r")
	if s.midLine {
		s.buf.WriteByte('\n')
	}
	s.midLine, s.inLink = false, false
}

// restore undoes the program's changes to the terminal, and drops all later output.
func (s *screen) restore() error {
	return s.write(func() {
		s.buf.WriteString(s.modes.undo())
		s.startLine()
		s.buf.WriteString(popTitle)
		s.closed = true
	})
}

// sanitize replaces every character that a terminal would interpret instead of display.
func sanitize(line string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsGraphic(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return unicode.ReplacementChar
	}, line)
}
