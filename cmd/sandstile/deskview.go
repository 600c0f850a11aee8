package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sandstile/sandstile/internal/api"
)

// A frame is the lines of a screen. All text enters it through add.
type frame struct {
	colour palette
	width  int
	lines  []string
}

// add wraps text, so that no part of a rule is hidden.
func (f *frame) add(s style, text string) {
	rest := []rune(printable(text))
	for len(rest) > f.width {
		end := f.width
		for end > f.width/2 && rest[end-1] != ' ' {
			end--
		}
		if end <= f.width/2 {
			end = f.width
		}
		f.lines, rest = append(f.lines, f.colour.paint(s, string(rest[:end]))), rest[end:]
	}
	f.lines = append(f.lines, f.colour.paint(s, string(rest)))
}

// view has the list, and below it all about the entry under the cursor. In a low
// terminal the list gives way.
func (d *desk) view(colour palette, width, height int) []string {
	top, bottom := frame{colour: colour, width: width}, frame{colour: colour, width: width}
	bottom.add(plain, "")
	if entry, ok := d.current(); ok {
		d.describe(&bottom, entry)
		bottom.add(faint, "x Dismiss   u Undo the last rule   up/down Move   q Quit")
	} else {
		top.add(bold, "Nothing is pending.")
		top.add(plain, "A request that no rule covers will appear here.")
		bottom.add(faint, "u Undo the last rule   q Quit")
	}
	bottom.add(cyan, d.message)

	d.list(&top, height-len(bottom.lines))
	lines := slices.Concat(top.lines, bottom.lines)
	return lines[:min(len(lines), height)]
}

// describe has the cautions first, or a long path could push them off the screen.
func (d *desk) describe(f *frame, entry api.Pending) {
	for _, caution := range entry.Cautions {
		f.add(yellow, "! "+caution.Text)
	}
	f.add(bold, fmt.Sprintf("Rule: %s   Session: %s", entry.Rule, entry.SessionName))
	if entry.Path != "" {
		f.add(plain, "First request: "+shortened(firstRequest(entry), 2*f.width-len("First request: ")-1))
	}
	keys, deny := plain, "Deny for this session"
	if time.Now().Before(d.settled) {
		keys = faint
	}
	if wholeHost(entry) != entry.Rule {
		deny = "Deny all of " + wholeHost(entry) + " for this session"
	}
	f.add(keys, "s Allow for this session   a Always allow   d "+deny)
}

// list adds a header and the entries around the cursor, in at most height lines.
func (d *desk) list(f *frame, height int) {
	rows := min(len(d.entries), height-1)
	if rows < 1 {
		return
	}
	const widestRule, widestName = 80, 20
	ruleWidth, nameWidth := 40, len("SESSION")
	for _, p := range d.entries {
		ruleWidth, nameWidth = max(ruleWidth, min(len(p.Rule), widestRule)), max(nameWidth, min(len(p.SessionName), widestName))
	}
	line := func(s style, marks, rule, name, count, held string) {
		facts := fmt.Sprintf("  %-*s  %8s  %11s", nameWidth, shortened(name, nameWidth), count, held)
		room := min(ruleWidth, f.width-len(marks)-len(facts))
		if room < 20 {
			room, facts = max(0, f.width-len(marks)), ""
		}
		f.add(s, fmt.Sprintf("%s%-*s%s", marks, room, shortened(rule, room), facts))
	}

	line(faint, "    ", fmt.Sprintf("PENDING (%d of %d)", d.cursor+1, len(d.entries)), "SESSION", "REQUESTS", "HELD")
	first := max(0, d.cursor-rows+1)
	for i, p := range d.entries[first : first+rows] {
		s, cursor, caution := plain, "  ", "  "
		if len(p.Cautions) > 0 {
			s, caution = yellow, "! "
		}
		if first+i == d.cursor {
			s, cursor = reverse, "> "
		}
		line(s, cursor+caution, p.Rule, p.SessionName, strconv.Itoa(p.Count), heldFor(p))
	}
}

// shortened cuts ASCII text in the middle, since a host's end says whose it is.
func shortened(text string, width int) string {
	const gap = "..."
	if len(text) <= width {
		return text
	}
	kept := max(0, width-len(gap))
	return (text[:kept/3] + gap + text[len(text)-(kept-kept/3):])[:max(0, width)]
}
