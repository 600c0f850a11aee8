// Package decode removes the content coding from a model request, and limits the time and memory
// that untrusted requests can take from the rest of the process. Start with [Request].
package decode

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/sandstile/sandstile/inject/internal/model"
)

const (
	// maxZstdWindow is the largest window that HTTP's zstd coding may use (RFC 9659).
	maxZstdWindow = 8 << 20
	// smallZstdSize is the compressed size below which a zstd request is first assumed to be small.
	smallZstdSize = 256 << 10
)

var (
	errCorrupt  = errors.New("it is not valid in its content coding")
	errNotSmall = errors.New("it is larger than a small request")
)

// A zstd decoder holds its window until the request ends, so only a few run at once. Small requests
// have their own queue, so that they never wait for a large one.
var (
	smallZstdSlots = semaphore.NewWeighted(2)
	largeZstdSlots = semaphore.NewWeighted(1)
	zstdPool       sync.Pool
)

// A ParseFunc reads a decompressed request. It may be called a second time with the same content,
// after its reader has failed.
type ParseFunc func(io.Reader) (model.Request, error)

// Request decompresses body, whose Content-Encoding is coding, and passes it to parse. Reading
// body must never wait for a client, because other requests may be queued behind this one.
func Request(ctx context.Context, body io.Reader, coding string, parse ParseFunc) (model.Request, error) {
	j := &job{ctx: ctx}
	defer j.releaseSlot()
	raw := j.newReader(bodyReader{body})

	switch strings.ToLower(strings.Trim(coding, " \t")) {
	case "", "identity":
		request, err := parse(raw)
		if raw.err != nil { // The parser may have taken this error for bad syntax.
			return model.Request{}, raw.err
		}
		return request, err
	case "gzip", "x-gzip":
		decoder, err := gzip.NewReader(raw)
		if err != nil {
			return model.Request{}, decoderError(raw, err)
		}
		return parse(j.newReader(decoderReader{decoder, raw}))
	case "zstd":
		return j.parseZstd(raw, parse)
	}
	return model.Request{}, errors.New("it has a content coding other than one of gzip and zstd")
}

// parseZstd first tries a request in the queue for small ones. Only decompressing can tell a small
// request from a decompression bomb, so one that turns out to be large starts again in the other queue.
func (j *job) parseZstd(raw *jobReader, parse ParseFunc) (model.Request, error) {
	prefix, err := io.ReadAll(io.LimitReader(raw, smallZstdSize))
	if err != nil {
		return model.Request{}, err
	}
	parseIn := func(slots *semaphore.Weighted, compressed io.Reader) (model.Request, error) {
		j.releaseSlot() // The requests ahead in the queue need CPU slots to finish.
		if err := slots.Acquire(j.ctx, 1); err != nil {
			return model.Request{}, err
		}
		defer slots.Release(1)
		decoder, err := getZstdDecoder(compressed)
		if err != nil {
			return model.Request{}, err
		}
		defer putZstdDecoder(decoder)
		var decompressed io.Reader = decoderReader{decoder, raw}
		if slots == smallZstdSlots {
			decompressed = &smallReader{io.LimitedReader{R: decompressed, N: quantum}}
		}
		return parse(j.newReader(decompressed))
	}

	if len(prefix) < smallZstdSize {
		request, err := parseIn(smallZstdSlots, bytes.NewReader(prefix))
		if !errors.Is(err, errNotSmall) {
			return request, err
		}
	}
	return parseIn(largeZstdSlots, io.MultiReader(bytes.NewReader(prefix), raw))
}

// A smallReader fails with errNotSmall at its limit, where an io.LimitedReader would report EOF.
type smallReader struct {
	limited io.LimitedReader
}

func (r *smallReader) Read(p []byte) (int, error) {
	if r.limited.N == 0 {
		return 0, errNotSmall
	}
	return r.limited.Read(p)
}

func getZstdDecoder(src io.Reader) (*zstd.Decoder, error) {
	if d, ok := zstdPool.Get().(*zstd.Decoder); ok {
		return d, d.Reset(src)
	}
	// With a concurrency of one, the decoder starts no goroutine and does not need to be closed.
	return zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
}

func putZstdDecoder(d *zstd.Decoder) {
	if d.Reset(nil) == nil {
		zstdPool.Put(d)
	}
}

// A bodyReader wraps the body's errors in model.ErrUnreadable, to tell them from a decoder's.
type bodyReader struct {
	body io.Reader
}

func (r bodyReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // Only io.EOF itself is a clean end.
		err = fmt.Errorf("%w: %w", model.ErrUnreadable, err)
	}
	return n, err
}

// A decoderReader reads from a decoder, and replaces the decoder's errors by their real cause.
type decoderReader struct {
	decoder io.Reader
	raw     *jobReader // the decoder's input
}

func (r decoderReader) Read(p []byte) (int, error) {
	n, err := r.decoder.Read(p)
	if err == nil || err == io.EOF && r.raw.err == nil {
		return n, err
	}
	return 0, decoderError(r.raw, err)
}

// decoderError returns the reason why a decoder that reads from raw failed with err.
func decoderError(raw *jobReader, err error) error {
	switch {
	case raw.err != nil:
		return raw.err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return model.TooLarge(maxZstdWindow>>20, "MiB in its zstd window")
	}
	return errCorrupt
}
