package reply

import "bytes"

// A framer finds the JSON in a reply. If the reply starts with a brace, all of it is JSON. If it starts
// with a bracket, it is an array of events.
// Otherwise the JSON is in the data fields of server-sent events (HTML standard, section 9.2.6).
type framer struct {
	state   framerState
	matched int  // bytes of dataField at the start of the line
	afterCR bool // true if a line feed would belong to the previous line ending
}

type framerState uint8

const (
	atReplyStart framerState = iota
	inBareJSON
	inArray
	atLineStart
	inDataLine
	inOtherLine
)

const (
	dataField = "data:"
	// ignoredAtStart holds white space and the bytes of a byte order mark.
	ignoredAtStart = " \t\r\n\xef\xbb\xbf"
)

func (f *framer) isBareJSON() bool { return f.state == inBareJSON }

// next consumes some of p, which must not be empty. It returns the JSON in the consumed part,
// whether an event ends there, and the rest of p.
func (f *framer) next(p []byte) (data []byte, eventEnds bool, rest []byte) {
	switch f.state {
	case atReplyStart:
		switch {
		case bytes.IndexByte([]byte(ignoredAtStart), p[0]) >= 0:
			return nil, false, p[1:]
		case p[0] == '{':
			f.state = inBareJSON
		case p[0] == '[': // The parser ignores the commas between the events, and the closing bracket.
			f.state = inArray
			return nil, false, p[1:]
		default:
			f.state = atLineStart
		}
		return nil, false, p
	case inBareJSON, inArray:
		return p, false, nil
	case atLineStart:
		eventEnds, rest = f.readFieldName(p)
		return nil, eventEnds, rest
	default:
		data, rest = f.readLine(p)
		return data, false, rest
	}
}

// readFieldName finds out whether the line is a data field, another field, or the empty line that
// ends an event.
func (f *framer) readFieldName(p []byte) (eventEnds bool, rest []byte) {
	for i, c := range p {
		afterCR := f.afterCR
		f.afterCR = c == '\r'
		switch {
		case c == '\n' && afterCR:
		case f.matched == 0 && (c == '\n' || c == '\r'):
			return true, p[i+1:]
		case c != dataField[f.matched]:
			f.state, f.matched = inOtherLine, 0
			return false, p[i:]
		case f.matched == len(dataField)-1:
			f.state, f.matched = inDataLine, 0
			return false, p[i+1:]
		default:
			f.matched++
		}
	}
	return false, nil
}

// readLine leaves the line ending in data, where the lexer treats it as white space.
func (f *framer) readLine(p []byte) (data, rest []byte) {
	isData := f.state == inDataLine
	// Without a limit, the search for the line ending that the stream does not use would scan all
	// of p for every line.
	n := min(len(p), 1<<10)
	for _, ending := range []byte{'\n', '\r'} {
		if i := bytes.IndexByte(p[:n], ending); i >= 0 {
			n = i + 1
			f.state, f.afterCR = atLineStart, ending == '\r'
		}
	}
	if isData {
		data = p[:n]
	}
	return data, p[n:]
}
