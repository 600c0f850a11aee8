package inject

import (
	"fmt"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
	"github.com/sandstile/sandstile/inject/internal/openai"
)

// A wireFormat bundles what is needed to read one API's requests and replies, and to refuse a
// request in a way that the API's clients understand.
type wireFormat struct {
	requests *schema.Schema
	// acceptsForms is true if a request may also be a multipart form of OpenAI's Images API.
	acceptsForms  bool
	replies       reply.Format
	renderRefusal func(r Refusal, req Request) renderedRefusal
}

// wireFormats holds the formats by the names that profiles.yaml uses. To support another provider,
// add a package beside internal/anthropic, an entry here, and its routes in profiles.yaml.
var wireFormats = map[string]wireFormat{
	"anthropic":    {requests: anthropic.Requests, replies: anthropic.Replies, renderRefusal: renderAnthropic},
	"openai":       {requests: openai.Requests, replies: openai.Replies, renderRefusal: renderOpenAI},
	"openai-media": {requests: openai.MediaRequests, acceptsForms: true, replies: openai.MediaReplies, renderRefusal: renderOpenAI},
}

// UnmarshalText looks up a format that profiles.yaml names.
func (f *wireFormat) UnmarshalText(name []byte) error {
	format, ok := wireFormats[string(name)]
	if !ok {
		return fmt.Errorf("unknown format %q", name)
	}
	*f = format
	return nil
}
