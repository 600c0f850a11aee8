package model

import "bytes"

// A framer finds the JSON in a reply. If the reply starts with a brace, that is all
// of it. Otherwise it is the data of server-sent events (HTML, section 9.2.6).
type framer struct {
	state   framing
	matched int  // how much of dataField the line has begun with
	afterCR bool // a line feed now is part of the same line ending
}

type framing uint8

const (
	undecided framing = iota
	plainJSON
	lineStart
	dataLine
	otherLine
)

const (
	dataField = "data:"
	leadIn    = " \t\r\n\xef\xbb\xbf" // white space and a byte order mark
)

func (f *framer) plain() bool { return f.state == plainJSON }

// next reads some of p, which is not empty. It returns the JSON in that part, and
// whether an event ends there.
func (f *framer) next(p []byte) (payload []byte, boundary bool, rest []byte) {
	switch f.state {
	case undecided:
		switch {
		case bytes.IndexByte([]byte(leadIn), p[0]) >= 0:
			return nil, false, p[1:]
		case p[0] == '{':
			f.state = plainJSON
		default:
			f.state = lineStart
		}
		return nil, false, p
	case plainJSON:
		return p, false, nil
	case lineStart:
		boundary, rest = f.readField(p)
		return nil, boundary, rest
	default:
		return f.readLine(p)
	}
}

func (f *framer) readField(p []byte) (boundary bool, rest []byte) {
	for i, c := range p {
		afterCR := f.afterCR
		f.afterCR = c == '\r'
		switch {
		case c == '\n' && afterCR:
		case f.matched == 0 && (c == '\n' || c == '\r'):
			return true, p[i+1:]
		case c != dataField[f.matched]:
			f.state, f.matched = otherLine, 0
			return false, p[i:]
		case f.matched == len(dataField)-1:
			f.state, f.matched = dataLine, 0
			return false, p[i+1:]
		default:
			f.matched++
		}
	}
	return false, nil
}

// readLine leaves the line's ending in the payload, where it is white space.
func (f *framer) readLine(p []byte) (payload []byte, boundary bool, rest []byte) {
	isData := f.state == dataLine
	n := min(len(p), 1<<10) // or a search for the ending that is not in use would run far ahead
	for _, ending := range []byte{'\n', '\r'} {
		if i := bytes.IndexByte(p[:n], ending); i >= 0 {
			n, f.state, f.afterCR = i+1, lineStart, ending == '\r'
		}
	}
	if isData {
		payload = p[:n]
	}
	return payload, false, p[n:]
}
