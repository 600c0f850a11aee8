package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func signInUntil(token string, expires time.Time) string {
	return fmt.Sprintf(`{"token": %q, "expires": %d}`, token, expires.Unix())
}

// newRenewingCache returns a cache for a sign-in file, whose renew command is a locked keychain's.
func newRenewingCache(t *testing.T, expires time.Time) (*Cache, *keychain) {
	k := newKeychain(t, 0)
	assert.NoError(t, os.WriteFile(filepath.Join(k.dir, "locked"), nil, 0o600))
	config := Config{File: writeTempFile(t, signInUntil("first-token", expires)), Renew: k.cache.config.Command}
	c := NewCache(config, Parser{Layout: Layout{Token: JSONPath{"token"}, Expires: []JSONPath{{"expires"}}}})
	t.Cleanup(c.Close)
	return c, k
}

func countRuns(k *keychain) int {
	return len(assert.Must(filepath.Glob(filepath.Join(k.dir, "run*")))(k.t))
}

func TestRequestsWaitForOneRenewal(t *testing.T) {
	for _, left := range []time.Duration{time.Minute, -time.Hour} {
		c, k := newRenewingCache(t, time.Now().Add(left))
		var requests sync.WaitGroup
		request := func() { requests.Go(func() { wantToken(t, c, "second-token") }) }
		request()
		request()
		assert.Eventually(t, "the renewal to start", func() bool { return countRuns(k) == 1 })

		assert.NoError(t, os.Remove(c.config.File)) // A client may replace its file in two steps.
		request()
		impatient, cancel := context.WithCancel(t.Context())
		cancel()
		assert.Equal(t, c.Get(impatient).Renewing, true)

		assert.NoError(t, os.WriteFile(c.config.File, []byte(signInUntil("second-token", time.Now().Add(8*time.Hour))), 0o600))
		assert.NoError(t, os.Remove(filepath.Join(k.dir, "locked")))
		requests.Wait()
		wantToken(t, c, "second-token")
		assert.Equal(t, countRuns(k), 1)
	}
}

func TestRenewalIsLedToTheSignIn(t *testing.T) {
	home := t.TempDir()
	for name, value := range map[string]string{
		"HOME": home, "USERPROFILE": home, "TEST_FOLDER": "elsewhere", "TEST_KEY": "key", "TEST_PROXY": "http://user:password@proxy.example",
		"TEST_STAND_IN": "gho_" + StandInPrefix + strings.Repeat("a", 26), "TEST_SESSION": "http://default:" + strings.Repeat("a", 26) + "@127.0.0.1:3128",
	} {
		t.Setenv(name, value)
	}
	client := Client{File: ".agent/auth.json", FolderVariable: "TEST_FOLDER", Prefers: []string{"TEST_KEY"}}
	for file, want := range map[string][]string{
		filepath.Join(home, ".agent", "auth.json"): nil,
		filepath.Join(home, "work", "auth.json"):   {"TEST_FOLDER=" + filepath.Join(home, "work")},
		filepath.Join(home, "copy.json"):           {"TEST_FOLDER=elsewhere"},
		"":                                         {"TEST_FOLDER=elsewhere"},
	} {
		got := slices.DeleteFunc(client.environ(file), func(variable string) bool { return !strings.HasPrefix(variable, "TEST_") })
		slices.Sort(got)
		assert.Equal(t, got, append(want, "TEST_PROXY=http://user:password@proxy.example"))
	}
}

func TestRenewalRunsNeitherEarlyNorAgainAfterAFailure(t *testing.T) {
	for left, runs := range map[time.Duration]int{time.Hour: 0, time.Minute: 1, -time.Hour: 1} {
		c, k := newRenewingCache(t, time.Now().Add(left))
		assert.NoError(t, os.Remove(filepath.Join(k.dir, "locked")))
		for range 3 {
			assert.Equal(t, c.Get(t.Context()).Value.Token.Reveal(), "first-token")
		}
		assert.Equal(t, countRuns(k), runs)
	}
}
