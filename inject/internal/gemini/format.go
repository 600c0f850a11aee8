package gemini

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// Format is the [wire.Format] of the Gemini API.
type Format struct{}

var routes = []wire.Route{
	{Suffix: ":streamGenerateContent"},
	{Suffix: ":generateContent"},
	{Suffix: ":countTokens", Free: true},
	{Suffix: ":batchGenerateContent"},
	{Suffix: ":embedContent"},
	{Suffix: ":batchEmbedContents"},
}

// plainPath matches a path in which every server finds the same model and method.
var plainPath = regexp.MustCompile(`^[\w/.~@+=-]+(:\w+)?$`)

// Routes implements [wire.Format].
func (Format) Routes() []wire.Route { return routes }

// ReadRequest implements [wire.Format].
func (Format) ReadRequest(ctx context.Context, r wire.Request, body io.Reader) (model.Request, error) {
	resource, _, _ := strings.Cut(r.Path, ":")
	_, name, _ := strings.Cut(resource, "/models/")
	if !plainPath.MatchString(r.Path) || len("models/"+name) >= model.MaxModelLength {
		return model.Request{}, errors.New("its path does not end in a plain /models/MODEL:METHOD")
	}
	request, err := wire.ReadJSON(ctx, requests, r, body)
	if err != nil {
		return model.Request{}, err
	}
	// Google goes by the path, but a gateway may go by the body.
	if name != "" && request.Model != "" && strings.TrimPrefix(request.Model, "models/") != name {
		return model.Request{}, errors.New("its body names another model than its path")
	}
	request.Model = name
	return request, nil
}

// Replies implements [wire.Format].
func (Format) Replies(wire.Route) reply.Format { return replies }
