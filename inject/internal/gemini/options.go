package gemini

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Google's front end reads more than the body. A query parameter can set a field of the request, or
// replace its method ($httpMethod) or its content type ($ct). Parameters and headers can also leave the
// usage out of the reply (fields, X-Goog-FieldMask), or encode the reply so that it cannot be read. So
// only the options that Google's SDKs send are accepted.
var (
	// The key has been found to be the stand-in by now.
	knownParameters  = []string{"key", "$key", "prettyPrint", "$prettyPrint", "pageSize", "page_size", "pageToken", "page_token"}
	knownReplyForms  = []string{"json", "sse", "json;enum-encoding=int"}
	knownGoogHeaders = []string{"api-key", "api-client", "api-version", "request-params", "request-reason", "user-project", "quota-user"}

	errQuery = errors.New("the Gemini API's routes take no query parameter but alt=json, alt=sse, key, prettyPrint, pageSize and pageToken")
)

// CheckOptions implements [wire.OptionChecker].
func (Format) CheckOptions(rawQuery string, header http.Header) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return errQuery
	}
	for name, values := range query {
		isReplyForm := (name == "alt" || name == "$alt") && len(values) == 1 && slices.Contains(knownReplyForms, values[0])
		if !isReplyForm && !slices.Contains(knownParameters, name) {
			return errQuery
		}
	}

	for name, values := range header {
		name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
		value := strings.ToLower(strings.Join(values, ","))
		mediaType, _, _ := strings.Cut(value, ";")
		option, isGoogHeader := strings.CutPrefix(name, "x-goog-")
		switch {
		case name == "content-type" && (len(values) != 1 || strings.TrimSpace(mediaType) != "application/json"), name == "accept" && strings.Contains(value, "proto"):
			return errors.New("the Gemini API's routes take and give only JSON, so set Content-Type: application/json")
		case isGoogHeader && !slices.Contains(knownGoogHeaders, option):
			return errors.New("the Gemini API's routes take no X-Goog- header but those that Google's SDKs send")
		}
	}
	return nil
}
