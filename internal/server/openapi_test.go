package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestOpenAPIDocumentIsValid(t *testing.T) {
	validate := func(document string) error {
		parsed, err := openapi3.NewLoader().LoadFromData([]byte(document))
		if err != nil {
			return err
		}
		return parsed.Validate(t.Context())
	}
	document := newTestServer(t).start("").callAPI("GET /openapi.json", "").want(http.StatusOK).body
	assert.NoError(t, validate(document))

	// The names of schemas come from Go's types, and a generic one can give a name like this.
	assert.ErrorContains(t, validate(strings.ReplaceAll(document, `PageCode"`, `InputStruct {}Body"`)), "InputStruct {}Body")
}
