package model

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// MaxZstdWindow is the most that HTTP's zstd coding may use (RFC 9659).
	MaxZstdWindow = 8 << 20
	// smallZstd is the size as sent below which a zstd request may be a small one.
	smallZstd = 256 << 10
)

var (
	errCoding   = errors.New("it is not valid in its content coding")
	errNotSmall = errors.New("it is larger than a stride")
)

func readGzip(f *format, sent *meter, turn *turn) (Request, error) {
	d, err := gzip.NewReader(sent)
	if err != nil {
		return Request{}, blame(sent, err)
	}
	return f.read(turn.meter(decoded{d, sent}))
}

// A zstd decoder holds its window to the end, so only a few run at once.
var (
	smallZstds = make(lane, 2)
	largeZstds = make(lane, 1)
	zstdPool   sync.Pool
)

// readZstd tries a request among the small ones first. Only decoding can tell one
// from a bomb, so a request that turns out large starts again among those.
func readZstd(f *format, sent *meter, turn *turn) (Request, error) {
	head, err := io.ReadAll(io.LimitReader(sent, smallZstd))
	if err != nil {
		return Request{}, err
	}
	read := func(queue lane, src io.Reader) (Request, error) {
		turn.end() // those ahead in the queue need turns to finish
		if err := queue.enter(turn.ctx); err != nil {
			return Request{}, err
		}
		defer queue.leave()
		d, err := borrowZstd(src)
		if err != nil {
			return Request{}, err
		}
		defer returnZstd(d)
		var plain io.Reader = decoded{d, sent}
		if queue == smallZstds {
			plain = &oneStride{io.LimitedReader{R: plain, N: stride}}
		}
		return f.read(turn.meter(plain))
	}

	if len(head) < smallZstd {
		request, err := read(smallZstds, bytes.NewReader(head))
		if !errors.Is(err, errNotSmall) {
			return request, err
		}
	}
	return read(largeZstds, io.MultiReader(bytes.NewReader(head), sent))
}

// A oneStride fails where an io.LimitedReader would seem to end.
type oneStride struct {
	limited io.LimitedReader
}

func (r *oneStride) Read(p []byte) (int, error) {
	if r.limited.N == 0 {
		return 0, errNotSmall
	}
	return r.limited.Read(p)
}

func borrowZstd(src io.Reader) (*zstd.Decoder, error) {
	if d, ok := zstdPool.Get().(*zstd.Decoder); ok {
		return d, d.Reset(src)
	}
	// With a concurrency of one it starts no goroutine, and needs no closing.
	return zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxZstdWindow))
}

func returnZstd(d *zstd.Decoder) {
	if d.Reset(nil) == nil {
		zstdPool.Put(d)
	}
}

// decoded reads from a decoder, and puts its errors in our words.
type decoded struct {
	decoder io.Reader
	sent    *meter
}

func (d decoded) Read(p []byte) (int, error) {
	n, err := d.decoder.Read(p)
	if err == nil || err == io.EOF && d.sent.err == nil {
		return n, err
	}
	return 0, blame(d.sent, err)
}

// blame returns the reason why a decoder that reads from sent failed with err.
func blame(sent *meter, err error) error {
	switch {
	case sent.err != nil:
		return sent.err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return tooLarge(MaxZstdWindow>>20, "MiB in its zstd window")
	}
	return errCoding
}
