package inject

import (
	"testing"
	"testing/fstest"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestProfileWithUnknownFormatFailsToLoad(t *testing.T) {
	_, err := loadCatalog(fstest.MapFS{"profiles/new.yaml": {Data: []byte("profiles: {new-key: {wire_format: cohere}}")}})
	assert.ErrorContains(t, err, "profiles/new.yaml", `unknown format "cohere"`)
}
