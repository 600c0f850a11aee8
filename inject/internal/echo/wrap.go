package echo

import "bytes"

// wrapWidth is the shortest line into which an encoder wraps base64 or hex. It is also more than
// any stretch needs to be an echo.
const wrapWidth = 60

// lineBreaks are the ends of a line, as they are and inside a JSON string.
var lineBreaks = [...]struct{ feed, carriageReturn []byte }{{[]byte("\n"), []byte("\r")}, {[]byte(`\n`), []byte(`\r`)}}

// findWrapped appends the parts of the echoes that the end of a full line divides.
func (f *Finder) findWrapped(found []Span, data []byte) []Span {
	for _, lineBreak := range lineBreaks {
		for next := 0; ; {
			skip := bytes.Index(data[next:], lineBreak.feed)
			if skip < 0 {
				break
			}
			end := len(bytes.TrimSuffix(data[:next+skip], lineBreak.carriageReturn))
			if next += skip + len(lineBreak.feed); f.endsInFullLine(data[:end]) {
				found = f.findAcross(found, data, end, next)
			}
		}
	}
	return found
}

func (f *Finder) endsInFullLine(data []byte) bool {
	n := 0
	for n < min(len(data), wrapWidth) && f.inToken[data[len(data)-1-n]] {
		n++
	}
	return n == wrapWidth
}

// findAcross looks in the text that there would be without data[end:next].
func (f *Finder) findAcross(found []Span, data []byte, end, next int) []Span {
	var joined [2 * wrapWidth]byte
	copy(joined[:], data[end-wrapWidth:end])
	length := wrapWidth + copy(joined[wrapWidth:], data[next:])
	for _, span := range f.findPlain(nil, joined[:length]) {
		if span.Start < wrapWidth && span.End > wrapWidth {
			found = append(found, Span{end - wrapWidth + span.Start, end}, Span{next, next + span.End - wrapWidth})
		}
	}
	return found
}
