package diffview

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func FuzzCopyAsUTF8(f *testing.F) {
	f.Add([]byte("caf\xe9 \uFFFD €"))
	f.Fuzz(func(t *testing.T, content []byte) {
		var text bytes.Buffer
		assert.NoError(t, copyAsUTF8(&text, bytes.NewReader(content)))
		if !utf8.Valid(text.Bytes()) || utf8.Valid(content) != bytes.Equal(text.Bytes(), content) {
			t.Errorf("%q became %q", content, &text)
		}
	})
}
