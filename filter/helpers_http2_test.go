package filter_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// zeroWindow is the setting of a client that lets no byte of any response's body be sent.
var zeroWindow = http2.Setting{ID: http2.SettingInitialWindowSize}

// An h2Conn is an intercepted connection on which a test writes the client's HTTP/2 frames itself.
type h2Conn struct {
	*rawConn
	framer     *http2.Framer
	host       string
	nextStream uint32

	encoder *hpack.Encoder // writes to encoded, and keeps HPACK's dynamic table
	encoded bytes.Buffer
}

// connectH2 opens an HTTP/2 connection inside a CONNECT to host, and sends the client's settings.
func (s *sandbox) connectH2(host string, settings ...http2.Setting) *h2Conn {
	t := s.fixture.t
	config := s.tlsConfig(host)
	config.NextProtos = []string{"h2"}
	conn := assert.Must(s.connect(host + ":443").startTLS(config))(t)
	conn.send(http2.ClientPreface)
	assert.NoError(t, conn.SetDeadline(time.Time{}))

	c := &h2Conn{rawConn: conn, framer: http2.NewFramer(conn, conn), host: host, nextStream: 1}
	c.encoder = hpack.NewEncoder(&c.encoded)
	assert.NoError(t, c.framer.WriteSettings(settings...))
	return c
}

// newStream returns the next unused stream ID.
func (c *h2Conn) newStream() uint32 {
	stream := c.nextStream
	c.nextStream += 2
	return stream
}

// encodeFields returns a header block. Blocks must be sent in the order in which they were encoded.
func (c *h2Conn) encodeFields(fields ...hpack.HeaderField) []byte {
	c.encoded.Reset()
	for _, field := range fields {
		assert.NoError(c.t, c.encoder.WriteField(field))
	}
	return bytes.Clone(c.encoded.Bytes())
}

// encodeRequest is like encodeFields, and puts a request's pseudo-headers first.
func (c *h2Conn) encodeRequest(method, path string, fields ...hpack.HeaderField) []byte {
	pseudo := []hpack.HeaderField{
		{Name: ":method", Value: method},
		{Name: ":scheme", Value: "https"},
		{Name: ":authority", Value: c.host},
		{Name: ":path", Value: path},
	}
	return c.encodeFields(append(pseudo, fields...)...)
}

func (c *h2Conn) sendHeaders(frame http2.HeadersFrameParam) {
	assert.NoError(c.t, c.framer.WriteHeaders(frame))
}

// get sends a GET on a new stream, and returns that stream's ID. It does not wait for the response.
func (c *h2Conn) get(path string, fields ...hpack.HeaderField) uint32 {
	stream := c.newStream()
	block := c.encodeRequest(http.MethodGet, path, fields...)
	c.sendHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block, EndHeaders: true, EndStream: true})
	return stream
}

// sendUnfinishedHeaders sends a HEADERS frame that announces a CONTINUATION frame, but not that frame.
func (c *h2Conn) sendUnfinishedHeaders() {
	block := c.encodeRequest(http.MethodGet, "/")
	c.sendHeaders(http2.HeadersFrameParam{StreamID: c.newStream(), BlockFragment: block, EndStream: true})
}

// sendInOneWrite calls writeFrames, and sends all of its frames together. The filter then has them
// all before it has handled the first.
func (c *h2Conn) sendInOneWrite(writeFrames func()) {
	var frames bytes.Buffer
	direct := c.framer
	c.framer = http2.NewFramer(&frames, nil)
	writeFrames()
	c.framer = direct
	c.send(frames.String())
}

// isClosedAfterDrain discards all that has arrived, and reports whether the filter has closed c.
func (c *h2Conn) isClosedAfterDrain() bool {
	for !c.isClosed() {
		if c.reader.Buffered() == 0 {
			return false
		}
		_, _ = c.reader.Discard(c.reader.Buffered())
	}
	return true
}

// A scriptedH2Origin is an HTTP/2 origin whose frames a test chooses. Like a gRPC server, it closes
// the connection of a client that pings too often.
type scriptedH2Origin struct {
	// onHeaders, if set, is called when a request's headers arrive. It reports whether the origin
	// goes on to process that request.
	onHeaders func(c *scriptedH2Conn, stream uint32) bool
	// onRequest, if set, is called when a request has been processed, and must respond to it.
	onRequest func(c *scriptedH2Conn, stream uint32)
	// reply is the body of each response if onRequest is nil.
	reply    string
	settings []http2.Setting

	mu       sync.Mutex
	attempts int      // requests whose headers have arrived
	bodies   []string // bodies of the requests that were processed
}

// A scriptedH2Conn is one connection to a scriptedH2Origin.
type scriptedH2Conn struct {
	net.Conn
	number int // 1 for the origin's first connection

	mu     sync.Mutex
	framer *http2.Framer
	pings  int // received since the last response
}

// serveScriptedH2 serves origin on port 443 of host, and returns it.
func (f *fixture) serveScriptedH2(host string, origin *scriptedH2Origin) *scriptedH2Origin {
	listener := f.Listen()
	config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue(host)}, NextProtos: []string{"h2"}}
	f.Route(host, 443, func(ctx context.Context) (net.Conn, error) {
		return f.DialListener(ctx, "tcp", listener.Addr().String())
	})
	go func() {
		for number := 1; ; number++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			tlsConn := tls.Server(conn, config)
			go origin.serve(&scriptedH2Conn{Conn: tlsConn, number: number, framer: http2.NewFramer(tlsConn, tlsConn)})
		}
	}()
	return origin
}

func (o *scriptedH2Origin) serve(c *scriptedH2Conn) {
	defer c.Close()
	if _, err := io.CopyN(io.Discard, c, int64(len(http2.ClientPreface))); err != nil {
		return
	}
	c.write(func(f *http2.Framer) error { return f.WriteSettings(o.settings...) })

	bodies := map[uint32]*bytes.Buffer{} // by stream, for the requests that are being processed
	for {
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return
		}
		stream := frame.Header().StreamID
		ended := false
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				c.write((*http2.Framer).WriteSettingsAck)
			}
		case *http2.PingFrame:
			if !c.ackPing(frame) {
				return
			}
		case *http2.HeadersFrame:
			o.mu.Lock()
			o.attempts++
			o.mu.Unlock()
			if o.onHeaders == nil || o.onHeaders(c, stream) {
				bodies[stream] = new(bytes.Buffer)
				ended = frame.StreamEnded()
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
			o.process(c, stream, bodies[stream].String())
		}
	}
}

func (o *scriptedH2Origin) process(c *scriptedH2Conn, stream uint32, body string) {
	o.mu.Lock()
	o.bodies = append(o.bodies, body)
	o.mu.Unlock()
	if o.onRequest != nil {
		o.onRequest(c, stream)
	} else {
		c.respond(stream, o.reply)
	}
}

// received returns how many requests were started, and the bodies of those that were processed.
func (o *scriptedH2Origin) received() (attempts int, bodies []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.attempts, o.bodies
}

// write calls writeFrames with the lock held. It ignores errors, because the filter may have hung up.
func (c *scriptedH2Conn) write(writeFrames func(*http2.Framer) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = writeFrames(c.framer)
}

// ackPing acknowledges a ping. After too many, it sends a GOAWAY instead and reports false.
func (c *scriptedH2Conn) ackPing(ping *http2.PingFrame) (tolerated bool) {
	const maxPings, highestStream = 3, 1<<31 - 1
	c.write(func(f *http2.Framer) error {
		c.pings++
		tolerated = c.pings <= maxPings
		if !tolerated {
			return f.WriteGoAway(highestStream, http2.ErrCodeEnhanceYourCalm, []byte("too_many_pings"))
		}
		return f.WritePing(true, ping.Data)
	})
	return tolerated
}

// respond sends a 200 with that body.
func (c *scriptedH2Conn) respond(stream uint32, body string) {
	var block bytes.Buffer
	_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: ":status", Value: "200"})
	c.write(func(f *http2.Framer) error {
		c.pings = 0
		_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true})
		return f.WriteData(stream, true, []byte(body))
	})
}

func (c *scriptedH2Conn) respondAfter(delay time.Duration, stream uint32) {
	time.AfterFunc(delay, func() { c.respond(stream, "") })
}

// goAway tells the client that no stream above lastStream has been or will be processed.
func (c *scriptedH2Conn) goAway(lastStream uint32) {
	c.write(func(f *http2.Framer) error { return f.WriteGoAway(lastStream, http2.ErrCodeNo, nil) })
}

func (c *scriptedH2Conn) reset(stream uint32, code http2.ErrCode) {
	c.write(func(f *http2.Framer) error { return f.WriteRSTStream(stream, code) })
}
