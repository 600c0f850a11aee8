package terminal

import (
	"regexp"
	"strconv"
	"strings"
)

// This file has all that a program may send to the user's terminal. The names
// are those of xterm's "Control Sequences".

// allowedControls leaves out ENQ, which asks for the answerback message, and
// CAN, which starts a ZMODEM transfer.
const allowedControls = "\a\b\t\n\v\f\r\x0e\x0f"

// allowedEscapes move and save the cursor, set tabs and the keypad, reset, and
// choose line drawing. None leaves UTF-8, outside of which text could be read as C1.
var allowedEscapes = regexp.MustCompile(`^([78DEHM=>c]|[()][0AB])$`)

// allowedCommands are the final bytes of control sequences, by their marks.
var allowedCommands = map[string]string{
	"":   "@ABCDEFGHIJKLMPSTXZ`abcdefghlmnrstu", // not i, which prints
	"?":  "JKhlnu",
	">":  "cmqu",
	"<":  "u",
	"=":  "u",
	" ":  "q", // the cursor's shape
	"!":  "p", // a soft reset
	"$":  "p", // asks for a mode
	"?$": "p",
}

// allowedParameters narrow the commands that do other things besides.
var allowedParameters = map[string]*regexp.Regexp{
	"t":  regexp.MustCompile(`^(14|16|18)$`), // sizes; the others move the window, or report or restore its title
	"h":  regexp.MustCompile(`^4$`),          // inserting
	"l":  regexp.MustCompile(`^4$`),
	"n":  regexp.MustCompile(`^[56]$`),
	"?n": regexp.MustCompile(`^(6|996)$`),        // the cursor's place; light or dark
	">m": regexp.MustCompile(`^(4(;[0-3]?)?)?$`), // modifyOtherKeys
}

// allowedModes are the DEC private modes, each with whether a shell expects it on.
var allowedModes = map[int]bool{
	1: false, 66: false, // cursor keys, keypad
	5: false, 6: false, 7: true, 45: false, 69: false, // reverse video, origin, wrapping, margins
	12: false, 25: true, // the cursor blinks, shows
	47: false, 1047: false, 1049: false, // the alternate screen
	9: false, 1000: false, 1002: false, 1003: false, 1006: false, 1007: false, 1015: false, 1016: false, // the mouse
	1004: false, 2004: false, 2031: false, 2048: false, // reports of focus, paste, theme and size
	2026: false, 2027: false, // synchronized output, grapheme clusters
}

var (
	// allowedTitles are the numbers of the OSCs that set a title.
	allowedTitles = map[string]bool{"0": true, "2": true}
	// allowedStrings are the other OSCs, by number, with what may follow.
	allowedStrings = map[string]*regexp.Regexp{
		// A link of another scheme would open a file or a program of the computer's.
		linkNumber: regexp.MustCompile(`^(id=[\w.-]*)?;(https?://[!-~]+)?$`),
		// Colours may be asked for. Setting one would outlast the program.
		"4": regexp.MustCompile(`^\d{1,3};\?$`), "10": question, "11": question, "12": question,
	}
	question = regexp.MustCompile(`^\?$`)
)

const linkNumber = "8"

// A command is a control sequence, taken apart.
type command struct {
	marks      string // the private one before the parameters, and the intermediates after
	parameters string
	final      string
}

func parseCommand(body string) command {
	rest, c := body[:len(body)-1], command{final: body[len(body)-1:]}
	if rest != "" && rest[0] >= '<' {
		c.marks, rest = rest[:1], rest[1:]
	}
	after := strings.TrimLeft(rest, "0123456789;:")
	if after != "" && after[0] >= '<' {
		return command{} // a private mark in the wrong place
	}
	c.marks, c.parameters = c.marks+after, rest[:len(rest)-len(after)]
	return c
}

func (c command) name() string { return c.marks + c.final }

// number is the only parameter, or else fallback.
func (c command) number(fallback int) int {
	if n, err := strconv.ParseUint(c.parameters, 10, 16); err == nil {
		return int(n)
	}
	return fallback
}

func (c command) allowed() bool {
	narrow, narrowed := allowedParameters[c.name()]
	return c.final != "" && strings.Contains(allowedCommands[c.marks], c.final) && (!narrowed || narrow.MatchString(c.parameters))
}
