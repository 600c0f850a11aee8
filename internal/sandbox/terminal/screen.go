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
	// popTitle first empties the title, for a terminal that keeps no stack of them.
	popTitle = "\x1b]0;\a\x1b[23;0t"
	// plainText ends colours, hidden text and line drawing.
	plainText = "\x1b[0m\x1b(B\x0f"
	endLink   = "\x1b]8;;\x1b\\"
)

// A screen is sent only whole characters and sequences, so what we add cannot
// land inside one.
type screen struct {
	mu      sync.Mutex
	out     io.Writer
	next    bytes.Buffer // for out
	modes   modes
	title   string // the program's latest
	notice  string
	midLine bool
	inLink  bool
	closed  bool
}

// stream returns a writer for one stream of untrusted output.
func (s *screen) stream() io.Writer {
	var pieces scanner
	return writerFunc(func(p []byte) (int, error) {
		if err := s.write(func() { pieces.scan(p, s.pass) }); err != nil {
			return 0, err
		}
		return len(p), nil
	})
}

// write sends what fill adds to s.next.
func (s *screen) write(fill func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next.Reset()
	fill()
	_, err := s.next.WriteTo(s.out)
	return err
}

func (s *screen) pass(p piece) {
	if s.closed {
		return
	}
	switch p.kind {
	case text:
		s.next.Write(p.body)
		s.midLine = true
	case control:
		if strings.IndexByte(allowedControls, p.body[0]) >= 0 {
			s.next.Write(p.body)
			s.midLine = s.midLine && p.body[0] != '\n'
		}
	case esc:
		s.passEscape(string(p.body))
	case csi:
		s.passCommand(string(p.body))
	case osc:
		s.passString(string(p.body))
	case opaque:
	}
}

func (s *screen) passEscape(body string) {
	if !allowedEscapes.MatchString(body) {
		return
	}
	s.next.WriteString("\x1b" + body)
	s.modes.noteEscape(body)
	if body == "c" && s.notice != "" { // some terminals reset the title too
		s.setTitle(s.notice)
	}
}

func (s *screen) passCommand(body string) {
	switch c := parseCommand(body); {
	case !c.allowed():
	case c.name() == "?h", c.name() == "?l":
		for parameter := range strings.SplitSeq(c.parameters, ";") {
			mode, _ := strconv.Atoi(parameter)
			if _, allowed := allowedModes[mode]; allowed {
				fmt.Fprintf(&s.next, "\x1b[?%d%s", mode, c.final)
				s.modes.set(mode, c.final == "h")
			}
		}
	default:
		s.next.WriteString("\x1b[" + body)
		s.modes.noteCommand(c)
	}
}

func (s *screen) passString(body string) {
	number, rest, _ := strings.Cut(body, ";")
	if allowedTitles[number] {
		if s.title = asText(rest); s.notice == "" {
			s.setTitle(s.title)
		}
		return
	}
	pattern, known := allowedStrings[number]
	allowed := known && pattern.MatchString(rest)
	if number == linkNumber {
		if s.inLink && !allowed { // or the text of this link would join the one before
			s.next.WriteString(endLink)
		}
		s.inLink = allowed && strings.Contains(rest, "://")
	}
	if allowed {
		s.next.WriteString("\x1b]" + body + "\x1b\\")
	}
}

func (s *screen) setTitle(title string) { s.next.WriteString("\x1b]0;" + title + "\a") }

func (s *screen) show(notice string, ring bool) {
	notice = asText(notice)
	_ = s.write(func() { // a screen that is gone ends the run
		switch {
		case s.closed:
			return
		case notice == s.notice:
		case notice != "":
			s.setTitle(notice)
		case s.title != "":
			s.setTitle(s.title)
		default:
			s.next.WriteString(popTitle + pushTitle)
		}
		s.notice = notice
		if ring {
			s.next.WriteByte(bell)
		}
	})
}

func (s *screen) say(line string) {
	_ = s.write(func() {
		s.startLine()
		s.next.WriteString("\x1b[K" + asText(line) + "\r\n")
	})
}

// startLine keeps the program from hiding or disguising what comes next.
func (s *screen) startLine() {
	if s.inLink {
		s.next.WriteString(endLink)
	}
	s.next.WriteString(plainText + "\r")
	if s.midLine {
		s.next.WriteByte('\n')
	}
	s.midLine, s.inLink = false, false
}

func (s *screen) restore() error {
	return s.write(func() {
		s.next.WriteString(s.modes.undo())
		s.startLine()
		s.next.WriteString(popTitle)
		s.closed = true
	})
}

// asText replaces whatever a terminal would act on instead of showing.
func asText(line string) string {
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
