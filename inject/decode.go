package inject

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the most that HTTP's zstd coding may use (RFC 9659).
const maxZstdWindow = 8 << 20

// newDecoder returns the body of res as plain bytes, and makes the headers say
// so. Closing the result does not close the body.
func newDecoder(res *http.Response) (io.ReadCloser, error) {
	body := res.Body
	coding := strings.ToLower(strings.Join(res.Header["Content-Encoding"], ","))
	if coding == "" || coding == "identity" || !hasBody(res) {
		return io.NopCloser(body), nil
	}

	decoder := &lazyDecoder{}
	switch coding {
	case "gzip", "x-gzip":
		decoder.open = func() (io.ReadCloser, error) { return gzip.NewReader(body) }
	case "zstd":
		decoder.open = func() (io.ReadCloser, error) {
			// With one thread it reads no further ahead than the block it returns.
			d, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
			if err != nil {
				return nil, err
			}
			return d.IOReadCloser(), nil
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

// A lazyDecoder opens at the first read, so that a reply's headers do not wait
// for the start of its body.
type lazyDecoder struct {
	open    func() (io.ReadCloser, error)
	decoder io.ReadCloser
}

func (d *lazyDecoder) Read(p []byte) (int, error) {
	if d.decoder == nil {
		decoder, err := d.open()
		if err != nil {
			return 0, err
		}
		d.decoder = decoder
	}
	return d.decoder.Read(p)
}

func (d *lazyDecoder) Close() error {
	if d.decoder == nil {
		return nil
	}
	return d.decoder.Close()
}
