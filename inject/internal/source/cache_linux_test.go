package source

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testenv"
)

func writeTempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "token")
	assert.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// newHungCache returns a cache whose file has changed, and whose read of that file has timed out.
func newHungCache(t *testing.T) (_ *Cache, release func()) {
	c := loadCache(t, Config{File: writeTempFile(t, "old-token")})
	assert.NoError(t, os.WriteFile(c.config.File, []byte("newer-token"), 0o600))
	release = testenv.HangFile(t, c.config.File)
	c.fileTimeout = 20 * time.Millisecond
	wantFailure(t, c, "does not answer")
	c.fileTimeout = defaultFileTimeout
	return c, release
}

func TestHungFileFailsUntilItAnswers(t *testing.T) {
	c, release := newHungCache(t)
	wantFailure(t, c, "does not answer")
	if !c.Get(t.Context()).Value.Masker.Contains([]byte("old-token"), MinSecretLength) {
		t.Error("the last value is forgotten")
	}
	release()
	assert.Eventually(t, "the file to be read", func() bool { return c.Get(t.Context()).Err == nil })
	wantToken(t, c, "newer-token")
}

func TestHungReadIsEventuallyAbandoned(t *testing.T) {
	c, _ := newHungCache(t)
	assert.NoError(t, os.Rename(writeTempFile(t, "newest-token"), c.config.File))
	c.advance(time.Minute)
	wantToken(t, c, "newest-token")
}
