// Package wire defines what Sandstile must know about a model API's wire format. Each format is a
// package beside this one that implements [Format], mostly with tables that package model interprets.
package wire

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
)

// A Format reads the requests and replies of one API, and words errors as its clients expect them.
type Format interface {
	// Routes lists the API's routes that reach a model. The first one is the usual route.
	Routes() []Route
	// ReadRequest finds what a request asks of the provider. Package model describes its errors.
	ReadRequest(ctx context.Context, r Request, body io.Reader) (model.Request, error)
	// Replies describes the reply to a request on that route.
	Replies(route Route) reply.Format
	// RenderRefusal returns the reply whose message the client that sent r shows to its user.
	RenderRefusal(refusal Refusal, r Request) Reply
}

// An OptionChecker is a [Format] whose API lets a request's query or headers change how the request is
// read, or what form the reply takes.
type OptionChecker interface {
	// CheckOptions refuses such options. It sees every request to the API, also one without a body. Its
	// error quotes nothing from the request.
	CheckOptions(rawQuery string, header http.Header) error
}

// A Route is a path of an API.
type Route struct {
	// Suffix is the end of the path, because a gateway may put a base path before it.
	Suffix string
	// Free is true if a request costs no tokens.
	Free bool
	// Tool, if set, names the provider tool that the route itself runs. The body is then not read.
	Tool string
}

// A Request describes a sandbox's request, or a message on its WebSocket.
type Request struct {
	// Route is zero if the request is on none of the format's routes.
	Route Route
	// Path is the escaped path as it will be sent, without the query.
	Path string
	// Header is nil for a message.
	Header    http.Header
	IsMessage bool
}

// A Refusal is an error that the proxy answers in place of the provider.
type Refusal struct {
	Status  int
	Message string
	// Final is true if sending the request again would not help.
	Final bool
}

// A Reply is a rendered refusal.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
}

// TextReply returns a reply in plain text.
func TextReply(status int, message string) Reply {
	return Reply{status, "text/plain; charset=utf-8", []byte(message + "\n")}
}

// JSONReply returns a reply whose body is JSON.
func JSONReply(status int, body []byte) Reply { return Reply{status, "application/json", body} }

// simpleContentType allows no parameter other than charset=utf-8. With another charset or a
// boundary, the provider could find different content in the same bytes.
var simpleContentType = regexp.MustCompile(`(?i)^([\w.+-]+/[\w.+-]+(\s*;\s*charset=(utf-?8|"utf-?8"))?)?$`)

// ReadJSON reads a body that must be JSON, possibly compressed, and checks it against a format's table.
func ReadJSON(ctx context.Context, table *schema.Schema, r Request, body io.Reader) (model.Request, error) {
	for _, contentType := range r.Header["Content-Type"] {
		if !simpleContentType.MatchString(contentType) {
			return model.Request{}, errors.New("its Content-Type has more than a type and charset=utf-8")
		}
	}
	return table.Read(ctx, body, r.ContentEncoding())
}

// ContentEncoding returns the codings of the request's body, or "".
func (r Request) ContentEncoding() string { return strings.Join(r.Header["Content-Encoding"], ",") }
