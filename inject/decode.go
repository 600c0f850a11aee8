package inject

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// newDecoder returns the body of res as plain bytes, and makes the headers say
// so. It reads nothing yet, and closing the result does not close the body.
func newDecoder(res *http.Response) (decoder io.ReadCloser, err error) {
	switch coding := strings.ToLower(strings.Join(res.Header["Content-Encoding"], ",")); {
	case coding == "", coding == "identity", !hasBody(res):
		return io.NopCloser(res.Body), nil
	case coding == "gzip", coding == "x-gzip":
		decoder = io.NopCloser(&gzipDecoder{src: bufio.NewReader(res.Body)})
	case coding == "zstd":
		if decoder, err = newZstdDecoder(res.Body); err != nil {
			return nil, err
		}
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

// A gzipDecoder reads one member at a time. Left to itself, the library holds the
// end of a member back until the next one starts.
type gzipDecoder struct {
	src      *bufio.Reader
	member   gzip.Reader
	inMember bool
}

func (d *gzipDecoder) Read(p []byte) (int, error) {
	if !d.inMember {
		if err := d.member.Reset(d.src); err != nil {
			return 0, err
		}
		d.member.Multistream(false)
		d.inMember = true
	}
	n, err := d.member.Read(p)
	if errors.Is(err, io.EOF) {
		d.inMember, err = false, nil
	}
	return n, err
}

func newZstdDecoder(body io.Reader) (io.ReadCloser, error) {
	// With one thread it reads no further ahead than the block that it returns.
	d, err := zstd.NewReader(cutReporter{body}, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(model.MaxZstdWindow))
	if err != nil {
		return nil, err
	}
	return d.IOReadCloser(), nil
}

// A cutReporter renames the error of a body that was cut, which between two
// frames the zstd library takes for a clean end.
type cutReporter struct {
	body io.Reader
}

func (r cutReporter) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the body was cut")
	}
	return n, err
}
