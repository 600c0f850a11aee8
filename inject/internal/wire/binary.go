package wire

import (
	"io"
	"net/http"

	"github.com/sandstile/sandstile/inject/internal/mask"
)

// A BinaryStreamer is a [Format] whose streamed replies come in binary frames, and not as server-sent events.
type BinaryStreamer interface {
	// MaskFrames takes the place of [mask.Masker.Reader], which would break the frames' checksums, and hold
	// back the end of a frame until the next one comes. It returns nil if header announces no frames.
	MaskFrames(header http.Header, body io.Reader, masker *mask.Masker) io.Reader
	// Unframe returns a writer that passes the frames' events on to w as server-sent events, and any
	// other reply as it is. The writer never fails.
	Unframe(w io.Writer) io.Writer
}
