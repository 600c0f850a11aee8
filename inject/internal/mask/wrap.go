package mask

import "bytes"

// wrapWidth is the shortest line length at which encoders wrap base64 or hex. It is also longer
// than the window of any pattern.
const wrapWidth = 60

// lineBreaks are the line endings of plain text, and the same endings inside a JSON string.
var lineBreaks = [...]struct{ lf, cr []byte }{
	{lf: []byte("\n"), cr: []byte("\r")},
	{lf: []byte(`\n`), cr: []byte(`\r`)},
}

// appendWrapped appends both halves of each occurrence that the end of a full line divides.
func (f *finder) appendWrapped(found []span, data []byte) []span {
	for _, lineBreak := range lineBreaks {
		for nextLine := 0; ; {
			skip := bytes.Index(data[nextLine:], lineBreak.lf)
			if skip < 0 {
				break
			}
			lineEnd := len(bytes.TrimSuffix(data[:nextLine+skip], lineBreak.cr))
			nextLine += skip + len(lineBreak.lf)
			if f.endsInFullLine(data[:lineEnd]) {
				found = f.appendAcrossBreak(found, data, lineEnd, nextLine)
			}
		}
	}
	return found
}

// endsInFullLine reports whether data ends in at least wrapWidth token bytes.
func (f *finder) endsInFullLine(data []byte) bool {
	n := 0
	for n < min(len(data), wrapWidth) && f.isTokenByte[data[len(data)-1-n]] {
		n++
	}
	return n == wrapWidth
}

// appendAcrossBreak searches the text on both sides of the line break data[lineEnd:nextLine] as if
// the break were not there.
func (f *finder) appendAcrossBreak(found []span, data []byte, lineEnd, nextLine int) []span {
	var joined [2 * wrapWidth]byte
	copy(joined[:], data[lineEnd-wrapWidth:lineEnd])
	length := wrapWidth + copy(joined[wrapWidth:], data[nextLine:])
	for _, s := range f.appendLiteral(nil, joined[:length]) {
		if s.start < wrapWidth && s.end > wrapWidth {
			found = append(found, span{lineEnd - wrapWidth + s.start, lineEnd}, span{nextLine, nextLine + s.end - wrapWidth})
		}
	}
	return found
}
