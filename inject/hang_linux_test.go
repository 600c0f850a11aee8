package inject_test

import (
	"os"
	"testing"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// hungKey returns a key whose file has changed, and whose reading has been found to hang.
func hungKey(t *testing.T) (_ inject.Key, release func()) {
	key := load(t, oauth, "old-token")
	rewrite(t, key, "newer-token")
	release = testnet.HangFile(t, key.Credential.Source().File)
	defer inject.SetFileTimeout(t, 20*time.Millisecond)()
	wantUnusable(t, key, inject.Failed, "does not answer")
	return key, release
}

func TestAFileThatHangsFailsItsCredentialUntilItAnswers(t *testing.T) {
	key, release := hungKey(t)
	wantUnusable(t, key, inject.Failed, "does not answer")
	if !key.Credential.IsIn(t.Context(), []byte("old-token")) {
		t.Error("the last value is forgotten")
	}
	release()
	testnet.Eventually(t, "the file to be read", func() bool { return key.Credential.Status(t.Context()).Health == inject.Healthy })
	want(t, key, "newer-token", inject.Healthy)
}

func TestAReadingThatNeverEndsIsReplaced(t *testing.T) {
	key, _ := hungKey(t)
	testnet.Check(t, os.Rename(fileWith(t, "newest-token"), key.Credential.Source().File))
	key.Credential.Age(time.Minute)
	want(t, key, "newest-token", inject.Healthy)
}
