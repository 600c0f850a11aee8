// Package console gives a command its standard streams and environment variables, and the means
// to print results, report progress and ask questions. Start with [Console].
//
// Much of what the commands print comes from a sandbox, so text goes through [Escape] before it
// can reach a terminal.
package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// A Console is a command's connection to its user. Results go to Out. Messages, warnings and
// questions go to Err, so that a script can read the results alone.
type Console struct {
	In       io.Reader
	Out, Err io.Writer

	InIsTerminal, OutIsTerminal, ErrIsTerminal bool

	// Environ has the environment variables, each in the form NAME=value.
	Environ []string

	// JSON is set by --json, and makes a command print its results as JSON.
	JSON bool
}

// New returns a Console on three files, and finds out which of them are terminals.
func New(stdin, stdout, stderr *os.File, environ []string) *Console {
	isTerminal := func(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
	return &Console{
		In: stdin, InIsTerminal: isTerminal(stdin),
		Out: stdout, OutIsTerminal: isTerminal(stdout),
		Err: stderr, ErrIsTerminal: isTerminal(stderr),
		Environ: environ,
	}
}

// LookupEnv is like [os.LookupEnv], for the console's variables.
func (c *Console) LookupEnv(name string) (value string, found bool) {
	for _, variable := range c.Environ {
		key, value, _ := strings.Cut(variable, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

// Getenv is like [os.Getenv], for the console's variables.
func (c *Console) Getenv(name string) string {
	value, _ := c.LookupEnv(name)
	return value
}

// Messagef prints one escaped line to Err.
func (c *Console) Messagef(format string, args ...any) {
	fmt.Fprintln(c.Err, Escape(fmt.Sprintf(format, args...)))
}

// MessageList prints a heading to Err, with the items indented below it. It prints nothing if there are no items.
func (c *Console) MessageList(heading string, items []string) {
	if len(items) == 0 {
		return
	}
	c.Messagef("%s", heading)
	for _, item := range items {
		c.Messagef("  %s", item)
	}
}

// Warn prints each warning that is not empty to Err, as a sentence.
func (c *Console) Warn(warnings ...string) {
	for _, warning := range warnings {
		if warning != "" {
			c.Messagef("Warning: %s.", warning)
		}
	}
}

// Resultf prints one escaped line to Out.
func (c *Console) Resultf(format string, args ...any) error {
	_, err := fmt.Fprintln(c.Out, Escape(fmt.Sprintf(format, args...)))
	return err
}

// PrintJSON prints a value to Out as one line of JSON.
func (c *Console) PrintJSON(value any) error { return json.NewEncoder(c.Out).Encode(value) }

// IsInteractive reports whether both In and Out are terminals, as a full-screen program needs.
func (c *Console) IsInteractive() bool { return c.InIsTerminal && c.OutIsTerminal }

// OutSupportsANSI reports whether Out is a terminal that acts on escape sequences.
func (c *Console) OutSupportsANSI() bool { return c.supportsANSI(c.OutIsTerminal) }

func (c *Console) supportsANSI(isTerminal bool) bool { return isTerminal && c.Getenv("TERM") != "dumb" }

// Size returns the size of the terminal on Out, or zeros if there is none.
func (c *Console) Size() (columns, rows int) {
	if file, ok := c.Out.(*os.File); ok {
		columns, rows, _ = term.GetSize(int(file.Fd()))
	}
	return columns, rows
}

// MakeRaw puts the terminal on In into raw mode, and returns the function that undoes that.
func (c *Console) MakeRaw() (restore func() error, err error) {
	file, ok := c.In.(*os.File)
	if !ok {
		return nil, errors.New("stdin is not a terminal")
	}
	fd := int(file.Fd())
	saved, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	return func() error { return term.Restore(fd, saved) }, nil
}

// Escape replaces each character that a terminal would act on, or would not show, with its Go
// escape sequence. That includes newlines and tabs.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return escaped.String()
}

// Cell is like [Escape], but returns a dash for empty text, so that a script can count a table's columns.
func Cell(text string) string {
	if text == "" {
		return "-"
	}
	return Escape(text)
}
