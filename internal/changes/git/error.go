package git

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// An Error describes a git command that failed.
type Error struct {
	Stderr string // what the command printed, unfiltered

	command string
	cause   error
}

// maxStderr is how many bytes from the end of git's output an error message repeats.
const maxStderr = 1000

// Error returns the end of git's message as one line that is safe to print.
func (e *Error) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("git %s: %v", e.command, e.cause)
	}
	message := e.Stderr
	if len(message) > maxStderr {
		// The cut is made between words, because half a credential could not be recognised and redacted.
		message = "…" + strings.TrimLeftFunc(message[len(message)-maxStderr:], func(r rune) bool { return !unicode.IsSpace(r) })
	}
	return fmt.Sprintf("git %s: %s", e.command, oneLine(message))
}

// Unwrap returns the error from running the process.
func (e *Error) Unwrap() error { return e.cause }

// IsExitCode1 reports whether git exited with 1, which many of its commands use to answer "no".
func IsExitCode1(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

// terminalStyles matches the colour and erase sequences that a remote's hook may print.
var terminalStyles = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// oneLine joins the lines of git's message. The message can repeat a remote's output and the
// agent's file names, so unprintable characters are escaped.
func oneLine(message string) string {
	var out strings.Builder
	separator := ""
	message = terminalStyles.ReplaceAllString(message, "")
	for line := range strings.FieldsFuncSeq(message, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.Join(strings.Fields(line), " ")
		if line == "" || line == "remote:" || line == "hint:" {
			continue
		}
		out.WriteString(separator)
		for _, r := range line {
			if unicode.IsPrint(r) {
				out.WriteRune(r)
			} else {
				out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			}
		}
		separator = "; "
		if strings.ContainsAny(line[len(line)-1:], ".,:;!?") {
			separator = " "
		}
	}
	return out.String()
}
