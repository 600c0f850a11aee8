package filter_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A framedOrigin is an h2 origin whose frames a test chooses. Like gRPC's servers, it hangs
// up on a client that pings too often.
type framedOrigin struct {
	// begin is told each request's head, and reports whether the origin goes on to process it.
	begin func(c *framedConn, stream uint32) bool
	// end is told each request that has been processed whole. If it is nil, the answer is reply.
	end      func(c *framedConn, stream uint32)
	reply    string
	settings []http2.Setting

	mu     sync.Mutex
	bodies []string // of the requests that were processed
	heads  int
}

type framedConn struct {
	net.Conn
	number int // from 1

	mu     sync.Mutex
	frames *http2.Framer
	pings  int // since the last answer
}

func (r *rig) framed(host string, o *framedOrigin) *framedOrigin {
	listener := r.Listen()
	config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue(host)}, NextProtos: []string{"h2"}}
	r.Route(host, 443, func(ctx context.Context) (net.Conn, error) {
		return r.DialListener(ctx, "tcp", listener.Addr().String())
	})
	go func() {
		for number := 1; ; number++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			secure := tls.Server(conn, config)
			go o.serve(&framedConn{Conn: secure, number: number, frames: http2.NewFramer(secure, secure)})
		}
	}()
	return o
}

func (o *framedOrigin) serve(c *framedConn) {
	defer c.Close()
	if _, err := io.CopyN(io.Discard, c, int64(len(http2.ClientPreface))); err != nil {
		return
	}
	c.write(func(f *http2.Framer) error { return f.WriteSettings(o.settings...) })
	for bodies := map[uint32]*bytes.Buffer{}; ; {
		frame, err := c.frames.ReadFrame()
		if err != nil {
			return
		}
		stream, ended := frame.Header().StreamID, false
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				c.write((*http2.Framer).WriteSettingsAck)
			}
		case *http2.PingFrame:
			if !c.answerPing(frame) {
				return
			}
		case *http2.HeadersFrame:
			o.mu.Lock()
			o.heads++
			o.mu.Unlock()
			if o.begin == nil || o.begin(c, stream) {
				bodies[stream], ended = new(bytes.Buffer), frame.StreamEnded()
			}
		case *http2.DataFrame:
			c.write(func(f *http2.Framer) error { return f.WriteWindowUpdate(0, frame.Length) })
			if body := bodies[stream]; body != nil {
				c.write(func(f *http2.Framer) error { return f.WriteWindowUpdate(stream, frame.Length) })
				body.Write(frame.Data())
				ended = frame.StreamEnded()
			}
		}
		if ended {
			o.finish(c, stream, bodies[stream].String())
		}
	}
}

func (o *framedOrigin) finish(c *framedConn, stream uint32, body string) {
	o.mu.Lock()
	o.bodies = append(o.bodies, body)
	o.mu.Unlock()
	if o.end != nil {
		o.end(c, stream)
	} else {
		c.answer(stream, o.reply)
	}
}

// seen returns how many heads have come, and the bodies that were processed.
func (o *framedOrigin) seen() (heads int, bodies []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.heads, o.bodies
}

func (c *framedConn) write(frame func(*http2.Framer) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = frame(c.frames) // the filter may have hung up
}

func (c *framedConn) answerPing(ping *http2.PingFrame) (tolerated bool) {
	c.write(func(f *http2.Framer) error {
		c.pings++
		if tolerated = c.pings <= 3; !tolerated {
			return f.WriteGoAway(1<<31-1, http2.ErrCodeEnhanceYourCalm, []byte("too_many_pings"))
		}
		return f.WritePing(true, ping.Data)
	})
	return tolerated
}

func (c *framedConn) answer(stream uint32, body string) {
	var block bytes.Buffer
	_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: ":status", Value: "200"})
	c.write(func(f *http2.Framer) error {
		c.pings = 0
		_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true})
		return f.WriteData(stream, true, []byte(body))
	})
}

func (c *framedConn) answerAfter(delay time.Duration, stream uint32) {
	time.AfterFunc(delay, func() { c.answer(stream, "") })
}

func (c *framedConn) goAway(last uint32) {
	c.write(func(f *http2.Framer) error { return f.WriteGoAway(last, http2.ErrCodeNo, nil) })
}

func (c *framedConn) reset(stream uint32, code http2.ErrCode) {
	c.write(func(f *http2.Framer) error { return f.WriteRSTStream(stream, code) })
}
