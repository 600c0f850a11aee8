package main

import (
	"os"

	"golang.org/x/term"
)

// A style is the parameters of an SGR sequence (ECMA-48).
type style string

const (
	plain   style = ""
	bold    style = "1"
	faint   style = "2"
	reverse style = "7"
	red     style = "31"
	green   style = "32"
	yellow  style = "33"
	magenta style = "35"
	cyan    style = "36"
)

// A palette paints if it is true.
type palette bool

func (colour palette) paint(s style, text string) string {
	if !bool(colour) || s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// takesSequences reports whether file is a terminal that acts on escape sequences.
func takesSequences(file *os.File) bool { return isTerminal(file) && os.Getenv("TERM") != "dumb" }

func takesColour(file *os.File) palette {
	return palette(takesSequences(file) && os.Getenv("NO_COLOR") == "")
}

// terminalSize is that of stdout, or zero.
func terminalSize() (columns, rows int) {
	columns, rows, _ = term.GetSize(int(os.Stdout.Fd()))
	return columns, rows
}
