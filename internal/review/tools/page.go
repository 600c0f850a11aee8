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
	// maxPage is less than either agent takes from one call.
	maxPage = 32 << 10
	// maxLine is where a longer one is continued on the next.
	maxLine = 2 << 10
)

var errPageFull = errors.New("the page is full")

// Paging is a part of every tool's input.
type Paging struct {
	From int `json:"from,omitempty" jsonschema:"the line of the answer to start at, as the end of a long answer says; default: 1"`
}

func (p Paging) from() int { return p.From }

type paged interface{ from() int }

// A page is the part of an answer that one call gets.
type page struct {
	from, next int // the numbers of lines
	out        strings.Builder
	full       bool
}

func newPage(from int) *page { return &page{from: from, next: 1} }

func (p *page) add(format string, args ...any) error {
	if p.next >= p.from {
		line := strings.ReplaceAll(strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD"), "\x00", `\0`)
		if p.full = p.out.Len()+len(line) > maxPage; p.full {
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

// eachLine gives a long line in pieces, all with its number, so that nothing hides at its end.
func eachLine(r io.Reader, longest int, take func(number int, piece []byte) error) error {
	in := bufio.NewReaderSize(r, longest)
	for number := 1; ; {
		piece, more, err := in.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = take(number, piece)
		}
		if err != nil {
			return err
		}
		if !more {
			number++
		}
	}
}

// shown quotes a name that could pass for more than one line.
func shown(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
