package filter

import (
	"context"
	"net/http"
	"reflect"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// continueTimeout is how long an origin may take to say whether it wants a body.
const continueTimeout = time.Second

// An expectation keeps a client's body unread until the origin wants it (RFC 9110,
// section 10.1.1). The server sends its 100 at the first read, and the transport
// would read even after a refusal, to keep its connection.
type expectation struct {
	once   sync.Once
	wanted chan struct{}
}

// expectationOf returns nil unless r's client waits for a 100.
func expectationOf(r *http.Request) *expectation {
	if !httpguts.HeaderValuesContainsToken(r.Header["Expect"], "100-continue") && !hidesExpect(r) {
		return nil
	}
	return &expectation{wanted: make(chan struct{})}
}

// hidesExpect reports whether the h2 server took Expect off r. It has no API that
// tells, only a field of the body. Without that field a 100 is sent unasked.
func hidesExpect(r *http.Request) bool {
	if r.ProtoMajor != 2 || r.ContentLength == 0 {
		return false
	}
	body := reflect.Indirect(reflect.ValueOf(r.Body))
	if body.Kind() != reflect.Struct {
		return false
	}
	field := body.FieldByName("needsContinue")
	return field.Kind() == reflect.Bool && field.Bool()
}

// meet lets the body be read, unless it has been declined.
func (e *expectation) meet() { e.once.Do(func() { close(e.wanted) }) }

// answered acts on a status from the origin.
func (e *expectation) answered(status int) {
	switch {
	case status >= http.StatusMultipleChoices:
		e.once.Do(func() {})
	case status == http.StatusContinue, status >= http.StatusOK:
		e.meet()
	}
}

// wait returns when the body is wanted. If it is declined, that is not before ctx
// ends: an error would make the transport drop the rest of the origin's reply.
func (e *expectation) wait(ctx context.Context) error {
	select {
	case <-e.wanted:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
