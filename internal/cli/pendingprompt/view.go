package pendingprompt

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// A pane collects the lines of one part of the screen. All text enters it through add.
type pane struct {
	styler console.Styler
	width  int
	lines  []string
}

// add escapes text and wraps it, so that no part of a rule is hidden. It breaks a line after a
// space if there is one in the line's second half.
func (p *pane) add(style console.Style, text string) {
	rest := []rune(console.Escape(text))
	for len(rest) > p.width {
		end := p.width
		for end > p.width/2 && rest[end-1] != ' ' {
			end--
		}
		if end <= p.width/2 {
			end = p.width
		}
		p.lines = append(p.lines, p.styler.Apply(style, string(rest[:end])))
		rest = rest[end:]
	}
	p.lines = append(p.lines, p.styler.Apply(style, string(rest)))
}

// view returns the screen's lines: the list, and below it the details of the selected entry. If
// the terminal has too few rows, the list shrinks first.
func (m *model) view(styler console.Styler, width, height int) []string {
	top := &pane{styler: styler, width: width}
	bottom := &pane{styler: styler, width: width}
	bottom.add(console.Normal, "")
	if entry, ok := m.selected(); ok {
		m.drawDetails(bottom, entry)
		bottom.add(console.Faint, "x Dismiss   u Undo the last rule   up/down Move   q Quit")
	} else {
		top.add(console.Bold, "Nothing is pending.")
		top.add(console.Normal, "A request that no rule covers will appear here.")
		bottom.add(console.Faint, "u Undo the last rule   q Quit")
	}
	bottom.add(console.Cyan, m.message)

	m.drawList(top, height-len(bottom.lines))
	lines := slices.Concat(top.lines, bottom.lines)
	return lines[:min(len(lines), height)]
}

// drawDetails puts the cautions first, so that a long path cannot push them off the screen.
func (m *model) drawDetails(p *pane, entry api.Pending) {
	for _, caution := range entry.Cautions {
		p.add(console.Yellow, "! "+caution.Text)
	}
	p.add(console.Bold, fmt.Sprintf("Rule: %s   Session: %s", entry.Rule, entry.SessionName))
	if entry.Path != "" {
		const label = "First request: "
		twoLines := 2*p.width - len(label) - 1
		p.add(console.Normal, label+format.TruncateMiddle(format.FirstRequest(entry), twoLines))
	}

	keyStyle := console.Normal
	if time.Now().Before(m.entryNewUntil) {
		keyStyle = console.Faint
	}
	denyLabel := "Deny for this session"
	if host := format.HostRule(entry); host != entry.Rule {
		denyLabel = "Deny all of " + host + " for this session"
	}
	p.add(keyStyle, "s Allow for this session   a Always allow   d "+denyLabel)
}

// drawList draws a header and the entries around the cursor, in at most height lines.
func (m *model) drawList(p *pane, height int) {
	const (
		minRuleWidth       = 20
		preferredRuleWidth = 40
		maxRuleWidth       = 80
		maxSessionWidth    = 20
	)
	rows := min(len(m.entries), height-1)
	if rows < 1 {
		return
	}
	ruleWidth, sessionWidth := preferredRuleWidth, len("SESSION")
	for _, entry := range m.entries {
		ruleWidth = max(ruleWidth, min(len(entry.Rule), maxRuleWidth))
		sessionWidth = max(sessionWidth, min(len(entry.SessionName), maxSessionWidth))
	}
	drawRow := func(style console.Style, markers, rule, session, count, held string) {
		otherColumns := fmt.Sprintf("  %-*s  %8s  %11s", sessionWidth, format.TruncateMiddle(session, sessionWidth), count, held)
		width := min(ruleWidth, p.width-len(markers)-len(otherColumns))
		if width < minRuleWidth { // A narrow terminal shows only the rule.
			width, otherColumns = max(0, p.width-len(markers)), ""
		}
		p.add(style, fmt.Sprintf("%s%-*s%s", markers, width, format.TruncateMiddle(rule, width), otherColumns))
	}

	drawRow(console.Faint, "    ", fmt.Sprintf("PENDING (%d of %d)", m.cursor+1, len(m.entries)), "SESSION", "REQUESTS", "HELD")
	first := max(0, m.cursor-rows+1)
	for i, entry := range m.entries[first : first+rows] {
		style, cursorMarker, cautionMarker := console.Normal, "  ", "  "
		if len(entry.Cautions) > 0 {
			style, cautionMarker = console.Yellow, "! "
		}
		if first+i == m.cursor {
			style, cursorMarker = console.Reverse, "> "
		}
		drawRow(style, cursorMarker+cautionMarker, entry.Rule, entry.SessionName, strconv.Itoa(entry.Count), format.HoldLeft(entry))
	}
}
