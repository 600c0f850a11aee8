package mask

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the largest window that HTTP's zstd coding may use (RFC 9659).
const maxZstdWindow = 8 << 20

// Decompress returns the decoded body of res, so that it can be masked, and updates the headers of
// res to match. It fails for a content coding that it cannot decode. It reads nothing yet, and
// closing the result does not close res.Body.
func Decompress(res *http.Response) (io.ReadCloser, error) {
	var decoder io.ReadCloser
	switch coding := strings.ToLower(strings.Join(res.Header["Content-Encoding"], ",")); {
	case coding == "", coding == "identity", !hasBody(res):
		return io.NopCloser(res.Body), nil
	case coding == "gzip", coding == "x-gzip":
		decoder = io.NopCloser(&gzipReader{src: bufio.NewReader(res.Body)})
	case coding == "zstd":
		// With a concurrency of one, the decoder reads no further than the block that it returns.
		d, err := zstd.NewReader(truncationReader{res.Body}, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		decoder = d.IOReadCloser()
	default:
		return nil, errors.New("the reply has a content coding other than gzip or zstd")
	}
	res.Header.Del("Content-Encoding")
	res.Header.Del("Content-Length")
	res.ContentLength = -1
	return decoder, nil
}

func hasBody(res *http.Response) bool {
	if res.Request != nil && res.Request.Method == http.MethodHead {
		return false
	}
	return res.ContentLength != 0 && res.StatusCode != http.StatusNoContent && res.StatusCode != http.StatusNotModified
}

// A gzipReader decodes one gzip member at a time. In its multistream mode, the library would delay
// the end of a member until the next member starts.
type gzipReader struct {
	src      *bufio.Reader
	member   gzip.Reader
	inMember bool
}

func (r *gzipReader) Read(p []byte) (int, error) {
	if !r.inMember {
		if err := r.member.Reset(r.src); err != nil {
			return 0, err
		}
		r.member.Multistream(false)
		r.inMember = true
	}
	n, err := r.member.Read(p)
	if errors.Is(err, io.EOF) {
		r.inMember = false
		return n, nil
	}
	return n, err
}

// A truncationReader replaces io.ErrUnexpectedEOF by another error. Between two frames, the zstd
// library would take that error for a clean end, and a truncated reply would look complete.
type truncationReader struct {
	body io.Reader
}

func (r truncationReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the body was cut")
	}
	return n, err
}
