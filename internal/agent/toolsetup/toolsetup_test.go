package toolsetup

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// files maps slash-separated names to their content.
type files = map[string]string

func newHome(t *testing.T, initial files) string {
	dir, source := t.TempDir(), fstest.MapFS{}
	for name, content := range initial {
		source[name] = &fstest.MapFile{Data: []byte(content)}
	}
	assert.NoError(t, os.CopyFS(dir, source))
	return dir
}
