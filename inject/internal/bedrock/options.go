package bedrock

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// AWS's front end reads more than the path and the body. A parameter such as Action, or a header such as
// X-Amz-Target, X-Amz-Date or X-Amz-Content-Sha256, can choose the action or change what a signature
// covers. So only the options that AWS's SDKs send along with an API key are accepted.
var (
	// These page through the inference profiles.
	knownParameters = []string{"type", "maxResults", "nextToken"}

	errQuery = errors.New("the routes of Bedrock take no query parameter but type, maxResults and nextToken")
)

// CheckOptions implements [wire.OptionChecker].
func (Format) CheckOptions(rawQuery string, header http.Header) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return errQuery
	}
	for name := range query {
		if !slices.Contains(knownParameters, name) {
			return errQuery
		}
	}

	for name, values := range header {
		mediaType, _, _ := strings.Cut(strings.ToLower(values[0]), ";")
		isJSON := len(values) == 1 && slices.Contains([]string{"application/json", "*/*"}, strings.TrimSpace(mediaType))
		switch name = strings.ToLower(strings.ReplaceAll(name, "_", "-")); name {
		case "content-type", "x-amzn-bedrock-content-type", "x-amzn-bedrock-accept":
			if !isJSON {
				return errors.New("the routes of Bedrock take and give only JSON, so set Content-Type: application/json")
			}
		case "x-amz-user-agent":
		default:
			if strings.HasPrefix(name, "x-amz-") || name == "x-amzn-authorization" {
				return errors.New("the routes of Bedrock take no X-Amz- header but X-Amz-User-Agent, so send the stand-in as an API key and do not sign")
			}
		}
	}
	return nil
}
