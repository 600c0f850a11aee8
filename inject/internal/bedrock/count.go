package bedrock

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"regexp"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// A request for a token count holds a whole request for a message, in base64. The wrapper has only one
// form, so nothing can be hidden in it.
var (
	wrapperStart = regexp.MustCompile(`^\s*\{\s*"input"\s*:\s*\{\s*"invokeModel"\s*:\s*\{\s*"body"\s*:\s*"`)
	wrapperEnd   = regexp.MustCompile(`^"(\s*\}){3}\s*$`)

	errBadWrapper = errors.New("it must have only input.invokeModel.body, in base64, and no content coding")
)

// maxWrapperSize bounds each of the wrapper's two ends.
const maxWrapperSize = 256

func readCountRequest(ctx context.Context, r wire.Request, body io.Reader) (model.Request, error) {
	buffered := bufio.NewReader(body)
	head, _ := buffered.Peek(maxWrapperSize) // A short body is no error.
	start := wrapperStart.Find(head)
	if start == nil || r.ContentEncoding() != "" {
		return model.Request{}, errBadWrapper
	}
	_, _ = buffered.Discard(len(start))

	request, err := wire.ReadJSON(ctx, anthropic.Requests, r, base64.NewDecoder(base64.StdEncoding, stringReader{buffered}))
	if _, isCorrupt := errors.AsType[base64.CorruptInputError](err); isCorrupt || errors.Is(err, io.ErrUnexpectedEOF) {
		return model.Request{}, errBadWrapper
	}
	if err != nil {
		return model.Request{}, err
	}
	if end, _ := buffered.Peek(maxWrapperSize); len(end) == maxWrapperSize || !wrapperEnd.Match(end) {
		return model.Request{}, errBadWrapper
	}
	return request, nil
}

// A stringReader reads up to the next quote, which it leaves in src.
type stringReader struct{ src *bufio.Reader }

func (r stringReader) Read(p []byte) (int, error) {
	next, err := r.src.Peek(min(len(p), r.src.Size()))
	if text, _, found := bytes.Cut(next, []byte(`"`)); found {
		next, err = text, io.EOF
	}
	_, _ = r.src.Discard(copy(p, next))
	return len(next), err
}
