package filter

import (
	"bufio"
	"bytes"
	"context"
	"net/http"
	"sync"

	"golang.org/x/net/http/httpguts"
)

var headReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, usualFirstRead) }}

// serveWholeConnect serves what nearly every tunnel starts with: a valid CONNECT of a
// session, all in the first read. The server would set much up for it, only to give the
// connection away. For anything else it does nothing, and reports false.
func (c *client) serveWholeConnect(first []byte) bool {
	r, early := parseConnect(first)
	if r == nil {
		return false
	}
	session := c.identify(passwordIn(r.Header.Get("Proxy-Authorization")))
	if session == nil {
		return false
	}
	x := newExchange(c, session, c.readGreeting(r))
	defer x.finishUnlessCarried()
	x.setTab(session.openTab(requestWeight(r)))
	defer x.tab.settle()
	x.unserved = &unserved{conn: c, early: early}
	c.filter.dispatcher.ServeHTTP(x.unserved, r.WithContext(context.WithValue(c.filter.running, exchangeKey{}, x)))
	return true
}

// parseConnect returns a CONNECT that the server would take too, and a copy of what
// follows it. Otherwise it returns nil. It does not look at Host, which nothing uses.
func parseConnect(data []byte) (r *http.Request, early []byte) {
	if !bytes.HasPrefix(data, []byte(http.MethodConnect+" ")) {
		return nil, nil
	}
	rest, reader := bytes.NewReader(data), headReaders.Get().(*bufio.Reader)
	defer headReaders.Put(reader)
	reader.Reset(rest)
	r, err := http.ReadRequest(reader)
	if err != nil || r.ProtoMajor != 1 || r.ContentLength != 0 || r.Header["Expect"] != nil {
		return nil, nil
	}
	for name := range r.Header { // the parser has checked the values
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, nil
		}
	}
	return r, bytes.Clone(data[len(data)-rest.Len()-reader.Buffered():])
}
