package tools

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxPage is the size of one answer, in bytes. It is below what either agent accepts from a tool
	// call.
	maxPage = 32 << 10
	// maxLine is the length at which a line is split.
	maxLine = 2 << 10
)

var errPageFull = errors.New("the page is full")

// Paging is embedded in every tool's input.
type Paging struct {
	From int `json:"from,omitempty" jsonschema:"the line of the answer to start at, as the end of a long answer says; default: 1"`
}

func (p Paging) from() int { return p.From }

// paged is implemented by every input that embeds Paging.
type paged interface{ from() int }

// A page is the part of a long answer that one call returns. A tool always writes its answer from the
// start, and the page keeps the requested lines.
type page struct {
	from, next int // the first line to keep, and the number of the next line
	out        strings.Builder
	full       bool
}

// addLine appends a line to the answer. It returns errPageFull when the tool should stop.
func (p *page) addLine(format string, args ...any) error {
	if p.next >= p.from {
		line := strings.ReplaceAll(strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD"), "\x00", `\0`)
		if p.out.Len()+len(line) > maxPage {
			p.full = true
			return errPageFull
		}
		p.out.WriteString(line + "\n")
	}
	p.next++
	return nil
}

func (p *page) text() string {
	switch {
	case p.full:
		return fmt.Sprintf("%s[There is more. Call again with from=%d.]", &p.out, p.next)
	case p.out.Len() == 0:
		return "[There is nothing to show.]"
	}
	return p.out.String()
}

// forEachLine calls visit for each line. A line longer than maxLength is passed in chunks that all
// have its number, so that nothing can be hidden at the end of a long line.
func forEachLine(r io.Reader, maxLength int, visit func(number int, chunk []byte) error) error {
	in := bufio.NewReaderSize(r, maxLength)
	for number := 1; ; {
		chunk, more, err := in.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(number, chunk)
		}
		if err != nil {
			return err
		}
		if !more {
			number++
		}
	}
}

// quoteIfUnprintable quotes a file name that could otherwise pose as several lines.
func quoteIfUnprintable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
