package http1

import (
	"bytes"
	"io"
	"sync/atomic"
)

// blankLine ends a reply's headers, and also a chunked body.
const blankLine = "\r\n\r\n"

// A replyReader never reads past a place where a reply may end, so that whatever follows a reply
// stays out of net/http's buffer. Such a place is a blank line, or the end of a body of known length.
type replyReader struct {
	source io.Reader
	// bodyLeft is how much is left of a body of known length. The connection sets it once the
	// headers have been parsed.
	bodyLeft atomic.Int64

	unread []byte // read from source, but not passed on yet
	last   []byte // the last bytes passed on, in case a blank line spans two reads
}

func (r *replyReader) hasUnread() bool { return len(r.unread) > 0 }

func (r *replyReader) Read(p []byte) (int, error) {
	if r.hasUnread() {
		n := r.advance(r.unread[:min(len(r.unread), len(p))])
		copy(p, r.unread[:n])
		r.unread = r.unread[n:]
		if !r.hasUnread() {
			r.unread = nil // An empty slice would keep the array alive.
		}
		return n, nil
	}
	size, err := r.source.Read(p)
	n := r.advance(p[:size])
	if n < size {
		r.unread, err = bytes.Clone(p[n:size]), nil // The next read from source repeats the error.
	}
	return n, err
}

// advance returns how much of data comes before the next place where a reply may end.
func (r *replyReader) advance(data []byte) int {
	if left := r.bodyLeft.Load(); left > 0 {
		n := min(left, int64(len(data)))
		r.bodyLeft.Add(-n)
		return int(n)
	}
	const overlap = len(blankLine) - 1
	n := len(data)
	if i := bytes.Index(append(r.last, data[:min(n, overlap)]...), []byte(blankLine)); i >= 0 {
		n = i + len(blankLine) - len(r.last)
	} else if i := bytes.Index(data, []byte(blankLine)); i >= 0 {
		n = i + len(blankLine)
	}
	r.last = append(r.last, data[max(0, n-overlap):n]...)
	r.last = append(r.last[:0], r.last[max(0, len(r.last)-overlap):]...)
	return n
}
