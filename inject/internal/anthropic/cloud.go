package anthropic

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"unicode/utf8"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// This file has what the clouds that offer the Messages API have in common.

// ModelInPath returns the decoded name that the group of pattern finds in an escaped path, or "".
func ModelInPath(pattern *regexp.Regexp, path string) (string, error) {
	match := pattern.FindStringSubmatch(path)
	if match == nil {
		return "", nil
	}
	name, err := url.PathUnescape(match[1])
	if err != nil || !utf8.ValidString(name) || !model.IsPrintable([]byte(name)) {
		return "", errors.New("the model in its path has a character that cannot be printed")
	}
	return model.TruncateName([]byte(name)), nil
}

// SetModel makes the model in a request's path its main one. A model in its body is still checked.
func SetModel(request *model.Request, name string) {
	if request.Model != "" && request.Model != name {
		request.AddOtherModel(request.Model)
	}
	request.Model = name
}

// AdaptForCloud is like [AdaptForClaudeCode], for Bedrock and Vertex. There, Claude Code takes a 403 for
// a problem with the cloud's sign-in, and either retries or advises signing in again. After a 400, it tries
// the request again without one feature after the other. It shows a 451 after one request.
func AdaptForCloud(refusal wire.Refusal, header http.Header) wire.Refusal {
	refusal = AdaptForClaudeCode(refusal, header)
	if refusal.Final && isClaudeCode(header) {
		refusal.Status = http.StatusUnavailableForLegalReasons
	}
	return refusal
}
