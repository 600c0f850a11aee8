package inject_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestEachKindOfSourceGivesTheValue(t *testing.T) {
	t.Setenv("TEST_KEY", realKey)
	for _, source := range []inject.Source{
		{Env: "TEST_KEY"},
		{File: writeTempFile(t, realKey+"\r\n")},
		{Command: []string{os.Args[0], "print", realKey}},
	} {
		d := claudeAPIKey
		d.Source = source
		if got := applySwap(t, loadKey(t, d), "POST api.anthropic.com/v1/messages", "X-Api-Key: {}").Header.Get("X-Api-Key"); got != realKey {
			t.Errorf("%s gave %q, want the key", source, got)
		}
	}
}

func TestSourceErrorNamesTheSourceButNotItsContent(t *testing.T) {
	t.Setenv("TEST_STAND_IN", string(inject.NewStandIn()))
	for want, source := range map[string]inject.Source{
		"variable TEST_UNSET is not set": {Env: "TEST_UNSET"},
		"holds a stand-in":               {Env: "TEST_STAND_IN"},
		"not its value":                  {Env: realKey},
		"missing cannot be read":         {File: filepath.Join(t.TempDir(), "missing")},
		"is empty":                       {File: writeTempFile(t, "\n")},
		"one line":                       {File: writeTempFile(t, realKey+"\nX-Evil: 1")},
		"larger than 1 MiB":              {File: writeTempFile(t, strings.Repeat(realKey, 50000))},
		"which is no token":              {File: writeTempFile(t, strings.Repeat(realKey, 5000))},
		"exit status 3":                  {Command: []string{os.Args[0], "fail", realKey}},
		"command echo cannot be run":     {Command: []string{"echo " + realKey}},
		"variable ghp_... is not set":    {Env: "ghp_madeUpToken"},
		"only for a command":             {File: "b", Refresh: time.Minute},
		"exactly one of":                 {Env: "A", File: "b"},
	} {
		d := claudeAPIKey
		d.Source = source
		_, err := inject.Load(t.Context(), d)
		assert.ErrorContains(t, err, `credential "claude"`, want)
		if err != nil && strings.Contains(err.Error(), realKey) {
			t.Errorf("the error shows the key: %v", err)
		}
	}
}

// messagesSwap returns the swap for a request to Claude that must pass.
func messagesSwap(t *testing.T, key inject.Key) *inject.Swap {
	t.Helper()
	return mustSwap(t, key, claudeMessages, bearerHeader)
}

// wantToken checks the token that a request gets, and then the credential's health.
func wantToken(t *testing.T, key inject.Key, token string, health inject.Health) {
	t.Helper()
	if got := applySwap(t, key, claudeMessages, bearerHeader).Header.Get("Authorization"); got != "Bearer "+token {
		t.Errorf("sent %q, want %q", got, token)
	}
	if got := key.Credential.Status(t.Context()); got.Health != health {
		t.Errorf("the status is %+v, want %s", got, health)
	}
}

// wantUnusable checks that a request is refused, and that the detail for the user has the phrases.
// It returns the text for the sandbox.
func wantUnusable(t *testing.T, key inject.Key, health inject.Health, phrases ...string) string {
	t.Helper()
	_, err := checkRequest(t, inject.Keyring{key}, claudeMessages, bearerHeader)
	unhealthy, ok := errors.AsType[*inject.UnhealthyError](err)
	if !ok || unhealthy.Health != health {
		t.Fatalf("got %v, want the credential %s", err, health)
	}
	assert.Contains(t, unhealthy.Detail, phrases...)
	return err.Error()
}

func respond(t *testing.T, swap *inject.Swap, status int) {
	res := newResponse(strings.NewReader(""))
	res.StatusCode = status
	assert.NoError(t, swap.MaskReply(res))
}

func respond401(t *testing.T, key inject.Key) {
	respond(t, messagesSwap(t, key), http.StatusUnauthorized)
}

func setModTime(t *testing.T, key inject.Key, at time.Time) {
	assert.NoError(t, os.Chtimes(key.Credential.Source().File, at, at))
}

func TestFileIsReadAgainWhenItChanges(t *testing.T) {
	key := fileKey(t, claudeOAuth, "token-0")
	for _, at := range []time.Time{time.Now(), time.Now().Add(time.Hour), time.Unix(1, 0)} {
		token := fmt.Sprint(at.Unix(), "-token")
		writeSource(t, key, token)
		setModTime(t, key, at)
		wantToken(t, key, token, inject.Healthy)
	}

	tick := time.Now()
	for _, token := range []string{"token-a", "token-b"} { // Both writes fall into one tick of the file system's clock.
		writeSource(t, key, token)
		setModTime(t, key, tick)
		wantToken(t, key, token, inject.Healthy)
	}
	assert.NoError(t, os.Rename(writeTempFile(t, "token-c"), key.Credential.Source().File))
	wantToken(t, key, "token-c", inject.Healthy)
}

func TestFileThatLooksUnchangedIsReadAgainAfter401(t *testing.T) {
	key := fileKey(t, claudeOAuth, "token-a")
	setModTime(t, key, time.Unix(1, 0))
	respond401(t, key)
	wantToken(t, key, "token-a", inject.Rejected)

	writeSource(t, key, "token-b")
	setModTime(t, key, time.Unix(1, 0))
	earlierSwap := messagesSwap(t, key)
	respond401(t, key)
	wantToken(t, key, "token-b", inject.Healthy)
	respond(t, earlierSwap, http.StatusUnauthorized) // That request carried the old token.
	wantToken(t, key, "token-b", inject.Healthy)

	respond401(t, key)
	respond(t, messagesSwap(t, key), http.StatusOK)
	wantToken(t, key, "token-b", inject.Healthy)
}

func TestHalfWrittenFileKeepsTheLastGoodValue(t *testing.T) {
	for first, next := range map[string]string{claudeSignIn("old-token", tomorrow): claudeSignIn("new-token", tomorrow), "old-token": "old-token"} {
		key := fileKey(t, claudeOAuth, first)
		for n := range len(next) {
			writeSource(t, key, next[:n])
			wantToken(t, key, "old-token", inject.Stale)
		}
		writeSource(t, key, "new-token")
		wantToken(t, key, "new-token", inject.Healthy)
	}

	key := fileKey(t, claudeOAuth, "token-10")
	writeSource(t, key, "token-1") // This token only looks like a truncated one.
	respond401(t, key)
	wantToken(t, key, "token-1", inject.Healthy)
}

func TestSigningOutEndsTheUseOfAToken(t *testing.T) {
	key := fileKey(t, claudeOAuth, claudeSignIn(realKey, tomorrow))
	writeSource(t, key, "{}")
	wantUnusable(t, key, inject.Failed, "signing out")
	writeSource(t, key, "")
	wantUnusable(t, key, inject.Failed, "is empty") // A half-written file does not bring the old token back.

	writeSource(t, key, claudeSignIn(realKey, tomorrow))
	wantToken(t, key, realKey, inject.Healthy)
	path := key.Credential.Source().File
	assert.NoError(t, os.Remove(path))
	if shown := wantUnusable(t, key, inject.Failed, path, "cannot be read"); strings.Contains(shown, path) {
		t.Errorf("the sandbox is told the path: %s", shown)
	}
	assert.NoError(t, os.Mkdir(path, 0o700))
	wantUnusable(t, key, inject.Failed, "no regular file")
	assert.NoError(t, os.Remove(path))
	writeSource(t, key, "new-token")
	wantToken(t, key, "new-token", inject.Healthy)
}

func TestExpiredTokenIsNotSentAndSaysHowToSignInAgain(t *testing.T) {
	key := fileKey(t, claudeOAuth, claudeSignIn(realKey, time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)))
	assert.Contains(t, wantUnusable(t, key, inject.Expired), "expired at 2026-01-02 03:04 UTC", "sign in again", "`claude`")
	writeSource(t, key, claudeSignIn("new-token", tomorrow))
	wantToken(t, key, "new-token", inject.Healthy)

	_, err := checkRequest(t, inject.Keyring{fileKey(t, codexChatGPT, codexSignIn(jwt(`{"exp":1000}`), "a"))}, codexResponses, bearerHeader)
	assert.ErrorContains(t, err, "expired", "`codex login`")
}

func TestPreviousValueIsMaskedToo(t *testing.T) {
	key := fileKey(t, claudeOAuth, "first-token")
	for _, test := range []struct{ written, masked string }{
		{"second-token", "*********** ************ third-token"},
		{"second-token\n", "*********** ************ third-token"}, // This is the same value again.
		{"third-tok", "first-token ************ *********en"},      // A truncated token looks like a new one.
		{"third-token", "first-token ************ ***********"},
		{"e", "first-tok*n s*cond-tok*n ***********"},
		{"last-token", "first-token second-token ***********"},
	} {
		writeSource(t, key, test.written)
		if got := messagesSwap(t, key).MaskText("first-token second-token third-token"); got != test.masked {
			t.Errorf("after %q got %q, want %q", test.written, got, test.masked)
		}
	}
}

func TestOpenedCredentialFailsUntilItsSourceGivesAToken(t *testing.T) {
	d := codexChatGPT
	d.Source.File = filepath.Join(t.TempDir(), "auth.json")
	keyring := inject.Keyring{newKey(t, assert.Must(inject.Open(d))(t))}
	assert.Contains(t, keyring.Files(t.Context())[".codex/auth.json"], `"account_id": null`)
	if keyring[0].Credential.IsIn(t.Context(), []byte(realKey)) {
		t.Error("IsIn found a credential that has no value")
	}

	d.Profile = claudeOAuth.Profile
	assert.NoError(t, os.Mkdir(d.Source.File, 0o700)) // Docker creates a directory for a mount whose file is gone.
	key := newKey(t, assert.Must(inject.Open(d))(t))
	wantUnusable(t, key, inject.Failed, "no regular file")
	assert.NoError(t, os.Remove(d.Source.File))
	wantUnusable(t, key, inject.Failed, "cannot be read")
	writeSource(t, key, realKey)
	wantToken(t, key, realKey, inject.Healthy)
}
