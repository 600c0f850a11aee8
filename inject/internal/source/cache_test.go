package source

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// TestMain lets the test binary act as a credential command.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "keychain" {
		os.Exit(keychainMain(os.Args[2]))
	}
	os.Exit(m.Run())
}

// keychainMain records its run in dir, waits while the file "locked" exists, and prints the file "item".
func keychainMain(dir string) (exitCode int) {
	_, _ = os.CreateTemp(dir, "run")
	for {
		if _, err := os.Stat(filepath.Join(dir, "locked")); err != nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	item, err := os.ReadFile(filepath.Join(dir, "item"))
	if err != nil {
		return 44
	}
	fmt.Println(string(item))
	return 0
}

// A keychain is a directory for keychainMain, and a cache that runs that command.
type keychain struct {
	t     *testing.T
	dir   string
	cache *Cache
}

func newKeychain(t *testing.T, refresh time.Duration) *keychain {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	dir := t.TempDir()
	return &keychain{t: t, dir: dir, cache: newCache(t, Config{Command: []string{os.Args[0], "keychain", dir}, Refresh: refresh})}
}

// loadKeychain returns a keychain whose command has run once and printed item.
func loadKeychain(t *testing.T, item string, refresh time.Duration) *keychain {
	k := newKeychain(t, refresh)
	k.write("item", item)
	assert.NoError(t, k.cache.Load(t.Context()))
	return k
}

func (k *keychain) write(name, content string) {
	assert.NoError(k.t, os.WriteFile(filepath.Join(k.dir, name), []byte(content), 0o600))
}

func (k *keychain) remove(name string) { assert.NoError(k.t, os.Remove(filepath.Join(k.dir, name))) }

func (k *keychain) runs() int {
	return len(assert.Must(filepath.Glob(filepath.Join(k.dir, "run*")))(k.t))
}

func (k *keychain) wantRuns(want int) {
	k.t.Helper()
	if got := k.runs(); got != want {
		k.t.Errorf("the command ran %d times, want %d", got, want)
	}
}

func newCache(t *testing.T, config Config) *Cache {
	c := NewCache(config, Parser{Layout: claudeLayout})
	t.Cleanup(c.Close)
	return c
}

func loadCache(t *testing.T, config Config) *Cache {
	c := newCache(t, config)
	assert.NoError(t, c.Load(t.Context()))
	return c
}

// advance makes c behave as if d had passed.
func (c *Cache) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range []*time.Time{&c.lastRead, &c.retryAt, &c.burstRefill} {
		*at = at.Add(-d)
	}
	if c.inFlight != nil {
		c.inFlight.deadline = c.inFlight.deadline.Add(-d)
	}
}

func signInJSON(token string, expires time.Time) string {
	return fmt.Sprintf(`{"claudeAiOauth": {"accessToken": %q, "expiresAt": %d}}`, token, expires.UnixMilli())
}

var tomorrow = time.Now().Add(24 * time.Hour)

// wantToken checks that c gives the token, and that nothing is wrong with it.
func wantToken(t *testing.T, c *Cache, token string) {
	t.Helper()
	state := c.Get(t.Context())
	if state.Err != nil || state.StaleErr != nil || state.Rejected || state.Value.Expired(time.Now()) {
		t.Errorf("the state is %+v, want a healthy one", state)
	} else if got := state.Value.Token.Reveal(); got != token {
		t.Errorf("got the token %q, want %q", got, token)
	}
}

func wantFailure(t *testing.T, c *Cache, phrases ...string) {
	t.Helper()
	assert.ErrorContains(t, c.Get(t.Context()).Err, phrases...)
}

// report401 acts as a request that the provider rejects.
func report401(t *testing.T, c *Cache) {
	state := c.Get(t.Context())
	assert.NoError(t, state.Err)
	c.ReportStatus(state.Value, http.StatusUnauthorized)
}

func TestCommandResultIsCachedUntilRefresh(t *testing.T) {
	for refresh, due := range map[time.Duration]time.Duration{0: 5 * time.Minute, time.Hour: time.Hour} {
		k := loadKeychain(t, signInJSON("old-token", tomorrow), refresh)
		k.write("item", signInJSON("new-token", tomorrow))
		k.cache.advance(due - time.Minute)
		wantToken(t, k.cache, "old-token")
		k.cache.advance(time.Minute)
		wantToken(t, k.cache, "new-token")
		k.wantRuns(2)
	}
}

func TestConcurrentRequestsShareOneCommandRun(t *testing.T) {
	k := loadKeychain(t, "old-token", 0)
	k.write("locked", "")
	k.write("item", "new-token")
	k.cache.advance(time.Hour)

	// The first of these calls starts the command, and none of them cancels it.
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 10 {
		assert.ErrorContains(t, k.cache.Get(canceled).Err, "has not finished yet")
	}
	var requests sync.WaitGroup
	for range 50 {
		requests.Go(func() { wantToken(t, k.cache, "new-token") })
	}
	assert.Eventually(t, "the command", func() bool { return k.runs() > 1 })
	k.remove("locked")
	requests.Wait()
	k.wantRuns(2)
}

func TestCommandRunsAfter401AreRateLimited(t *testing.T) {
	k := loadKeychain(t, "token-0", 0)
	k.write("item", "token-1")
	report401(t, k.cache)
	wantToken(t, k.cache, "token-1")

	start := time.Now()
	for i := range 50 { // The command prints a new token each time.
		k.write("item", fmt.Sprint(i, "-token"))
		report401(t, k.cache)
	}
	if limit := 5 + int(time.Since(start)/(2*time.Second)); k.runs() > limit {
		t.Errorf("the command ran %d times, want at most %d", k.runs(), limit)
	}

	k.write("item", "last-token")
	k.cache.advance(2 * time.Second)
	wantToken(t, k.cache, "last-token")
}

func TestCommandWithoutUsableTokenIsRetriedAfterAPause(t *testing.T) {
	k := loadKeychain(t, signInJSON("old-token", time.Unix(1e9, 0)), 0)
	k.cache.advance(2 * time.Second)
	if state := k.cache.Get(t.Context()); state.Err != nil || !state.Value.Expired(time.Now()) {
		t.Errorf("the state is %+v, want an expired token", state)
	}
	k.remove("item")
	k.cache.advance(2 * time.Second)
	wantFailure(t, k.cache, "exit status 44")
	k.cache.advance(-time.Hour) // The pause must not end, however slowly this test runs.
	wantFailure(t, k.cache)
	k.wantRuns(3)

	k.write("item", signInJSON("new-token", tomorrow))
	k.cache.advance(time.Hour + 2*time.Second)
	wantToken(t, k.cache, "new-token")
}

func TestCommandThatFailsOnItsFirstRunIsRetried(t *testing.T) {
	k := newKeychain(t, 0)
	wantFailure(t, k.cache, "exit status 44")
	k.write("item", "token")
	k.cache.advance(2 * time.Second)
	wantToken(t, k.cache, "token")
}

func TestCommandTimesOut(t *testing.T) {
	k := loadKeychain(t, "token", 0)
	k.write("locked", "")
	k.cache.commandTimeout = 50 * time.Millisecond
	k.cache.advance(time.Hour)
	wantFailure(t, k.cache, "did not finish within 50ms")
}

func TestCommandWithEmptyOrHugeOutputFails(t *testing.T) {
	for output, phrase := range map[string]string{"": "printed nothing", strings.Repeat("x", 2<<20): "larger than 1 MiB"} {
		k := loadKeychain(t, "token", 0)
		k.write("item", output)
		k.cache.advance(time.Hour)
		wantFailure(t, k.cache, phrase)
	}
}

func TestCloseKillsTheCommandAndPreventsFurtherRuns(t *testing.T) {
	k := loadKeychain(t, "token", 0)
	k.write("locked", "")
	k.cache.advance(time.Hour)
	states := make(chan State)
	go func() { states <- k.cache.Get(t.Context()) }()
	assert.Eventually(t, "the command", func() bool { return k.runs() == 2 })
	k.cache.Close()
	assert.ErrorContains(t, assert.Receive(t, "the state", states).Err, "was stopped")
	k.cache.advance(time.Hour)
	wantFailure(t, k.cache)
	k.wantRuns(2)
}

func TestPanicWhileReadingFailsOnlyTheCredential(t *testing.T) {
	const token = "madeUpToken"
	for file, causePanic := range map[string]func(*Cache){
		"source.go":     func(c *Cache) { c.config.Command = nil },
		"cache_test.go": func(c *Cache) { c.parse = func(content []byte) (SignIn, error) { panic(string(content)) } },
	} {
		c := loadKeychain(t, token, 0).cache
		config, parse := c.config, c.parse
		causePanic(c)
		c.advance(time.Hour)
		err := c.Get(t.Context()).Err
		assert.ErrorContains(t, err, "a panic at "+file)
		if strings.Contains(fmt.Sprint(err), token) {
			t.Errorf("the error shows the token: %v", err)
		}

		c.config, c.parse = config, parse
		c.advance(time.Hour)
		wantToken(t, c, token)
	}
}
