package terminal

import (
	"regexp"
	"strings"
)

// This file lists everything that a program may send to the user's terminal. The terms are those of
// xterm's "Control Sequences": CSI is a control sequence (ESC [), and OSC is an operating system
// command (ESC ]).

// allowedControls are the C0 control characters that pass. Among those left out are ENQ, which
// requests the answerback message, and CAN, which starts a ZMODEM transfer.
const allowedControls = "\a\b\t\n\v\f\r\x0e\x0f"

// allowedEscapes matches the escape sequences that move and save the cursor, set tabs and the keypad
// mode, reset the terminal, and select line drawing. None of them switches away from UTF-8, because in
// another encoding text could be read as C1 controls.
var allowedEscapes = regexp.MustCompile(`^([78DEHM=>c]|[()][0AB])$`)

// allowedCSI lists the allowed final bytes of control sequences, keyed by the sequence's markers.
var allowedCSI = map[string]string{
	"":   "@ABCDEFGHIJKLMPSTXZ`abcdefghlmnrstu", // without i, the printer command
	"?":  "JKhlnu",
	">":  "cmqu",
	"<":  "u",
	"=":  "u",
	" ":  "q", // cursor shape
	"!":  "p", // soft reset
	"$":  "p", // mode query
	"?$": "p",
}

// allowedCSIParameters restricts the parameters of the control sequences that also have unsafe uses.
var allowedCSIParameters = map[string]*regexp.Regexp{
	// These report sizes. The other values move the window, or report or restore its title.
	"t":  regexp.MustCompile(`^(14|16|18)$`),
	"h":  regexp.MustCompile(`^4$`), // insert mode
	"l":  regexp.MustCompile(`^4$`),
	"n":  regexp.MustCompile(`^[56]$`),
	"?n": regexp.MustCompile(`^(6|996)$`),        // cursor position; light or dark theme
	">m": regexp.MustCompile(`^(4(;[0-3]?)?)?$`), // modifyOtherKeys
}

// allowedModes maps each allowed DEC private mode to its default, which is the state that a shell
// expects.
var allowedModes = map[int]bool{
	1: false, 66: false, // cursor keys, keypad
	5: false, 6: false, 7: true, 45: false, 69: false, // reverse video, origin, wrapping, margins
	12: false, 25: true, // cursor blinking, cursor visibility
	47: false, 1047: false, 1049: false, // alternate screen
	9: false, 1000: false, 1002: false, 1003: false, 1006: false, 1007: false, 1015: false, 1016: false, // mouse reporting
	1004: false, 2004: false, 2031: false, 2048: false, // reports of focus, paste, theme and size
	2026: false, 2027: false, // synchronized output, grapheme clusters
}

var (
	// titleOSC holds the numbers of the OSCs that set the title.
	titleOSC = map[string]bool{"0": true, "2": true}
	// allowedOSC maps the number of each other allowed OSC to the pattern for its argument.
	allowedOSC = map[string]*regexp.Regexp{
		// A link with another scheme could open a file or a program on the user's computer.
		hyperlinkOSC: regexp.MustCompile(`^(id=[\w.-]*)?;(https?://[!-~]+)?$`),
		// A program may query colours, but not set them, because the change would outlast it.
		"4": regexp.MustCompile(`^\d{1,3};\?$`), "10": queryOnly, "11": queryOnly, "12": queryOnly,
	}
	queryOnly = regexp.MustCompile(`^\?$`)
)

const hyperlinkOSC = "8"

func (c csiSequence) isAllowed() bool {
	pattern, restricted := allowedCSIParameters[c.name()]
	return c.final != "" && strings.Contains(allowedCSI[c.markers], c.final) && (!restricted || pattern.MatchString(c.parameters))
}
