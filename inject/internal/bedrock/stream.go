package bedrock

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"github.com/aws/smithy-go/eventstream"

	"github.com/sandstile/sandstile/inject/internal/mask"
)

// A streamed reply is a series of frames, each with its length first and a checksum last. No client can
// use a part of a frame, so waiting for a whole one delays nothing.

const (
	streamType = "application/vnd.amazon.eventstream"
	lengthSize = 4
	// These are the protocol's own bounds. A model's frames have a few hundred bytes.
	minFrameSize = 16
	maxFrameSize = minFrameSize + 128<<10 + 16<<20
)

var errBadFrame = errors.New("its event stream has a frame that is corrupt, or that cannot be masked")

// A chunk is the payload of a frame that holds one event of the Messages API.
type chunk struct {
	Event []byte `json:"bytes"`
}

// frameSize returns the length of the frame that data starts with. It needs lengthSize bytes.
func frameSize(data []byte) (size int, ok bool) {
	length := binary.BigEndian.Uint32(data)
	return int(length), minFrameSize <= length && length <= maxFrameSize
}

// decodeFrame returns a frame's content, and the event in it if there is one.
func decodeFrame(frame []byte) (message eventstream.Message, event []byte, err error) {
	message, err = eventstream.NewDecoder().Decode(bytes.NewReader(frame), nil)
	if err != nil {
		return eventstream.Message{}, nil, errBadFrame // The decoder's errors may quote the frame.
	}
	var c chunk
	_ = json.Unmarshal(message.Payload, &c) // An exception's payload has no event.
	return message, c.Event, nil
}

// MaskFrames implements [wire.BinaryStreamer].
func (Format) MaskFrames(header http.Header, body io.Reader, masker *mask.Masker) io.Reader {
	if mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type")); mediaType != streamType {
		return nil
	}
	return &frameMasker{src: body, masker: masker}
}

// A frameMasker passes on each frame that has no secret byte for byte, and encodes any other anew.
type frameMasker struct {
	src    io.Reader
	masker *mask.Masker
	ready  bytes.Buffer // the rest of the current frame
	err    error
}

func (m *frameMasker) Read(p []byte) (int, error) {
	if m.ready.Len() == 0 && m.err == nil {
		m.err = m.nextFrame()
	}
	if m.err != nil {
		return 0, m.err
	}
	return m.ready.Read(p)
}

func (m *frameMasker) nextFrame() error {
	var length [lengthSize]byte
	if _, err := io.ReadFull(m.src, length[:]); err != nil {
		return err
	}
	size, ok := frameSize(length[:])
	if !ok {
		return errBadFrame
	}
	m.ready.Reset()
	m.ready.Write(length[:])
	if _, err := io.CopyN(&m.ready, m.src, int64(size-lengthSize)); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}

	message, event, err := decodeFrame(m.ready.Bytes())
	if err != nil || !m.hasSecret(m.ready.Bytes()) && !m.hasSecret(event) {
		return err
	}
	if event != nil {
		// Masking the base64 itself would leave something that no client can decode.
		message.Payload, _ = json.Marshal(chunk{[]byte(m.masker.Text(string(event)))}) // Marshalling bytes cannot fail.
	}
	message.Payload = []byte(m.masker.Text(string(message.Payload)))
	for i, header := range message.Headers {
		if text, ok := header.Value.(eventstream.StringValue); ok {
			message.Headers[i].Value = eventstream.StringValue(m.masker.Text(string(text)))
		}
	}
	m.ready.Reset()
	if eventstream.NewEncoder().Encode(&m.ready, message) != nil || m.hasSecret(m.ready.Bytes()) {
		return errBadFrame
	}
	return nil
}

func (m *frameMasker) hasSecret(data []byte) bool { return m.masker.Contains(data, 1) }

// Unframe implements [wire.BinaryStreamer].
func (Format) Unframe(w io.Writer) io.Writer { return &unframer{events: w} }

type unframer struct {
	events  io.Writer
	pending bytes.Buffer // the start of a frame
	isText  bool         // true once the reply has proved not to be in frames
}

func (u *unframer) Write(p []byte) (int, error) {
	u.pending.Write(p)
	for !u.isText && u.pending.Len() >= lengthSize {
		size, ok := frameSize(u.pending.Bytes()) // No text starts with so small a number.
		if u.isText = !ok; u.isText || u.pending.Len() < size {
			break
		}
		u.writeEvent(u.pending.Next(size))
	}
	if u.isText {
		_, _ = u.pending.WriteTo(u.events)
	}
	return len(p), nil
}

func (u *unframer) writeEvent(frame []byte) {
	message, event, _ := decodeFrame(frame) // A corrupt frame has no headers.
	switch message.Headers.Get(":message-type") {
	case eventstream.StringValue("event"):
		// A line break would end the data field, and in JSON it can only be white space.
		fmt.Fprintf(u.events, "data: %s\n\n", bytes.Join(bytes.FieldsFunc(event, isLineBreak), nil))
	case eventstream.StringValue("exception"), eventstream.StringValue("error"):
		fmt.Fprint(u.events, `data: {"type":"error"}`+"\n\n")
	}
}

func isLineBreak(r rune) bool { return r == '\n' || r == '\r' }
