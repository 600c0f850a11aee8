package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/sandstile/sandstile/internal/session"
)

// A frame is the lines of a screen. All text enters it through add.
type frame struct {
	colour palette
	width  int
	lines  []string
}

// add wraps text, so that no part of a rule is hidden.
func (f *frame) add(s style, text string) {
	if text == "" {
		f.lines = append(f.lines, "")
	}
	for line := range slices.Chunk([]rune(printable(text)), f.width) {
		f.lines = append(f.lines, f.colour.paint(s, string(line)))
	}
}

// view has the list, and below it all about the entry under the cursor.
func (d *desk) view(colour palette, width, height int) []string {
	top, bottom := frame{colour: colour, width: width}, frame{colour: colour, width: width}
	entry, ok := d.current()
	if !ok {
		top.add(bold, "Nothing is pending.")
		top.add(plain, "A request to a host that no rule covers will appear here.")
	} else {
		top.add(bold, fmt.Sprintf("Pending: %d of %d", d.cursor+1, len(d.entries)))
		bottom.add(plain, "")
		d.describe(&bottom, entry)
	}
	bottom.add(plain, "")
	bottom.add(faint, "up, down: move   x: dismiss   u: undo   q: quit")
	bottom.add(cyan, d.message)

	room := max(0, height-len(top.lines)-len(bottom.lines))
	first := max(0, d.cursor-room+1)
	for i := first; i < min(len(d.entries), first+room); i++ {
		mark, s := "  ", plain
		if i == d.cursor {
			mark, s = "> ", bold
		}
		top.add(s, mark+listLine(d.entries[i], width-len(mark)))
	}
	lines := append(top.lines, bottom.lines...)
	return lines[:min(len(lines), height)]
}

func (d *desk) describe(f *frame, entry session.Pending) {
	f.add(bold, entry.Rule)
	for _, caution := range entry.Cautions {
		f.add(yellow, "! "+caution.Text)
	}
	keys, deny := plain, "Deny for this session"
	if time.Now().Before(d.settled) {
		keys = faint
	}
	if entry.Kind == session.PathEntry {
		deny = "Deny all of " + wholeHost(entry) + " for this session"
	}
	f.add(keys, "  s  Allow for this session ("+entry.SessionName+")")
	f.add(keys, "  a  Always allow")
	f.add(keys, "  d  "+deny)
}

func listLine(p session.Pending, width int) string {
	mark, held := " ", "not held"
	if len(p.Cautions) > 0 {
		mark = "!"
	}
	if left := time.Until(p.HeldUntil).Round(time.Second); left > 0 {
		held = left.String() + " left"
	}
	facts := fmt.Sprintf("  %-12s %5dx %11s", shortened(p.SessionName, 12), p.Count, held)
	ruleWidth := min(60, width-len(facts)-len("! "))
	return shortened(fmt.Sprintf("%s %-*s%s", mark, max(ruleWidth, 0), shortened(p.Rule, ruleWidth), facts), width)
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
