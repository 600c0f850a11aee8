package inject_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func rewrite(t *testing.T, key inject.Key, content string) {
	testnet.Check(t, os.WriteFile(key.Credential.Source().File, []byte(content), 0o600))
}

func use(t *testing.T, key inject.Key) (*inject.Swap, error) {
	return check(t, inject.Keyring{key}, claudeMessages, bearer)
}

// want checks the token that a request gets, and then the health.
func want(t *testing.T, key inject.Key, token string, health inject.Health) {
	t.Helper()
	if got := sent(t, key, claudeMessages, bearer).Header.Get("Authorization"); got != "Bearer "+token {
		t.Errorf("sent %q, want %q", got, token)
	}
	if got := key.Credential.Status(t.Context()); got.Health != health {
		t.Errorf("the status is %+v, want %s", got, health)
	}
}

// wantUnusable checks that a request is refused, and what the user is told. It
// returns what the sandbox is told.
func wantUnusable(t *testing.T, key inject.Key, health inject.Health, phrases ...string) string {
	t.Helper()
	_, err := use(t, key)
	unhealthy, ok := errors.AsType[*inject.UnhealthyError](err)
	if !ok || unhealthy.Health != health {
		t.Fatalf("got %v, want the credential %s", err, health)
	}
	testnet.WantText(t, unhealthy.Detail, phrases...)
	return err.Error()
}

func answerWith(t *testing.T, swap *inject.Swap, status int) {
	res := replyOf(strings.NewReader(""))
	res.StatusCode = status
	testnet.Check(t, swap.MaskReply(res))
}

func reject(t *testing.T, key inject.Key) {
	answerWith(t, testnet.Must(use(t, key))(t), http.StatusUnauthorized)
}

func setModTime(t *testing.T, key inject.Key, at time.Time) {
	testnet.Check(t, os.Chtimes(key.Credential.Source().File, at, at))
}

func TestAFileIsReadAgainWhenItChanges(t *testing.T) {
	key := load(t, oauth, "token-0")
	for _, at := range []time.Time{time.Now(), time.Now().Add(time.Hour), time.Unix(1, 0)} {
		token := fmt.Sprint(at.Unix(), "-token")
		rewrite(t, key, token)
		setModTime(t, key, at)
		want(t, key, token, inject.Healthy)
	}

	tick := time.Now()
	for _, token := range []string{"token-a", "token-b"} { // within one tick of the file system's clock
		rewrite(t, key, token)
		setModTime(t, key, tick)
		want(t, key, token, inject.Healthy)
	}
	testnet.Check(t, os.Rename(fileWith(t, "token-c"), key.Credential.Source().File))
	want(t, key, "token-c", inject.Healthy)
}

func TestAFileThatLooksUnchangedIsReadAgainAfterA401(t *testing.T) {
	key := load(t, oauth, "token-a")
	setModTime(t, key, time.Unix(1, 0))
	reject(t, key)
	want(t, key, "token-a", inject.Rejected)

	rewrite(t, key, "token-b")
	setModTime(t, key, time.Unix(1, 0))
	late := testnet.Must(use(t, key))(t)
	reject(t, key)
	want(t, key, "token-b", inject.Healthy)
	answerWith(t, late, http.StatusUnauthorized) // to a request with the old token
	want(t, key, "token-b", inject.Healthy)

	reject(t, key)
	answerWith(t, testnet.Must(use(t, key))(t), http.StatusOK)
	want(t, key, "token-b", inject.Healthy)
}

func TestHalfAFileKeepsTheLastGoodValue(t *testing.T) {
	for first, next := range map[string]string{claudeSignIn("old-token", tomorrow): claudeSignIn("new-token", tomorrow), "old-token": "old-token"} {
		key := load(t, oauth, first)
		for n := range len(next) {
			rewrite(t, key, next[:n])
			want(t, key, "old-token", inject.Stale)
		}
		rewrite(t, key, "new-token")
		want(t, key, "new-token", inject.Healthy)
	}

	key := load(t, oauth, "token-10")
	rewrite(t, key, "token-1") // only looks like half of it
	reject(t, key)
	want(t, key, "token-1", inject.Healthy)
}

func TestSigningOutEndsTheUseOfAToken(t *testing.T) {
	key := load(t, oauth, claudeSignIn(realKey, tomorrow))
	rewrite(t, key, "{}")
	wantUnusable(t, key, inject.Failed, "signing out")
	rewrite(t, key, "")
	wantUnusable(t, key, inject.Failed, "is empty") // half a file does not bring the old one back

	rewrite(t, key, claudeSignIn(realKey, tomorrow))
	want(t, key, realKey, inject.Healthy)
	path := key.Credential.Source().File
	testnet.Check(t, os.Remove(path))
	if told := wantUnusable(t, key, inject.Failed, path, "cannot be read"); strings.Contains(told, path) {
		t.Errorf("the sandbox is told the path: %s", told)
	}
	testnet.Check(t, os.Mkdir(path, 0o700))
	wantUnusable(t, key, inject.Failed, "no regular file")
	testnet.Check(t, os.Remove(path))
	rewrite(t, key, "new-token")
	want(t, key, "new-token", inject.Healthy)
}

func TestAnExpiredTokenIsNotSentAndSaysHowToSignInAgain(t *testing.T) {
	key := load(t, oauth, claudeSignIn(realKey, time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)))
	testnet.WantText(t, wantUnusable(t, key, inject.Expired), "expired at 2026-01-02 03:04 UTC", "sign in again", "`claude`")
	rewrite(t, key, claudeSignIn("new-token", tomorrow))
	want(t, key, "new-token", inject.Healthy)

	_, err := check(t, inject.Keyring{load(t, chatGPT, codexSignIn(jwt(`{"exp":1000}`), "a"))}, codexResponses, bearer)
	testnet.WantError(t, err, "expired", "`codex login`")
}

func TestThePreviousValueIsMaskedToo(t *testing.T) {
	key := load(t, oauth, "first-token")
	for _, c := range []struct{ written, masked string }{
		{"second-token", "*********** ************ third-token"},
		{"second-token\n", "*********** ************ third-token"}, // the same value again
		{"third-tok", "first-token ************ *********en"},      // half of one cannot be told from a whole
		{"third-token", "first-token ************ ***********"},
		{"e", "first-tok*n s*cond-tok*n ***********"},
		{"last-token", "first-token second-token ***********"},
	} {
		rewrite(t, key, c.written)
		if got := testnet.Must(use(t, key))(t).MaskText("first-token second-token third-token"); got != c.masked {
			t.Errorf("after %q got %q, want %q", c.written, got, c.masked)
		}
	}
}

// A keychain is a folder for playKeychain.
type keychain struct {
	inject.Key
	t      *testing.T
	folder string
}

// playKeychain notes its run, waits while the folder is locked, and prints the item.
func playKeychain(folder string) {
	_, _ = os.CreateTemp(folder, "run")
	for {
		if _, err := os.Stat(filepath.Join(folder, "locked")); err != nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	item, err := os.ReadFile(filepath.Join(folder, "item"))
	if err != nil {
		os.Exit(44)
	}
	fmt.Println(string(item))
	os.Exit(0)
}

func newKeychain(t *testing.T, item string, refresh time.Duration) *keychain {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	k := &keychain{t: t, folder: t.TempDir()}
	k.put("item", item)
	d := oauth
	d.Source = inject.Source{Command: []string{os.Args[0], "keychain", k.folder}, Refresh: refresh}
	k.Key = keyFor(t, d)
	return k
}

func (k *keychain) put(name, content string) {
	testnet.Check(k.t, os.WriteFile(filepath.Join(k.folder, name), []byte(content), 0o600))
}

func (k *keychain) remove(name string) { testnet.Check(k.t, os.Remove(filepath.Join(k.folder, name))) }

func (k *keychain) runs() int {
	return len(testnet.Must(filepath.Glob(filepath.Join(k.folder, "run*")))(k.t))
}

func (k *keychain) wantRuns(count int) {
	k.t.Helper()
	if got := k.runs(); got != count {
		k.t.Errorf("the command ran %d times, want %d", got, count)
	}
}

func TestACommandsResultIsKeptUntilRefresh(t *testing.T) {
	for refresh, due := range map[time.Duration]time.Duration{0: 5 * time.Minute, time.Hour: time.Hour} {
		k := newKeychain(t, claudeSignIn("old-token", tomorrow), refresh)
		k.put("item", claudeSignIn("new-token", tomorrow))
		k.Credential.Age(due - time.Minute)
		want(t, k.Key, "old-token", inject.Healthy)
		k.Credential.Age(time.Minute)
		want(t, k.Key, "new-token", inject.Healthy)
		k.wantRuns(2)
	}
}

func TestACommandRunsOnceHoweverManyRequestsWait(t *testing.T) {
	k := newKeychain(t, "old-token", 0)
	k.put("locked", "")
	k.put("item", "new-token")
	k.Credential.Age(time.Hour)

	gone, leave := context.WithCancel(t.Context())
	leave()
	for range 10 { // the first starts it, and none takes it along
		testnet.WantText(t, k.Credential.Status(gone).Detail, "has not finished yet")
	}
	var requests sync.WaitGroup
	for range 50 {
		requests.Go(func() { want(t, k.Key, "new-token", inject.Healthy) })
	}
	testnet.Eventually(t, "the command", func() bool { return k.runs() > 1 })
	k.remove("locked")
	requests.Wait()
	k.wantRuns(2)
}

func TestACommandRunsAgainAfterA401ButNotAtASandboxsPace(t *testing.T) {
	k := newKeychain(t, "token-0", 0)
	k.put("item", "token-1")
	reject(t, k.Key)
	want(t, k.Key, "token-1", inject.Healthy)

	start := time.Now()
	for i := range 50 { // with a command that makes a new token each time
		k.put("item", fmt.Sprint(i, "-token"))
		reject(t, k.Key)
	}
	if most := 5 + int(time.Since(start)/(2*time.Second)); k.runs() > most {
		t.Errorf("the command ran %d times, want at most %d", k.runs(), most)
	}

	k.put("item", "last-token")
	k.Credential.Age(2 * time.Second)
	want(t, k.Key, "last-token", inject.Healthy)
}

func TestACommandThatGivesNoGoodTokenIsRunAgainAfterAPause(t *testing.T) {
	k := newKeychain(t, claudeSignIn("old-token", time.Unix(1e9, 0)), 0)
	k.Credential.Age(2 * time.Second)
	wantUnusable(t, k.Key, inject.Expired)
	k.remove("item")
	k.Credential.Age(2 * time.Second)
	wantUnusable(t, k.Key, inject.Failed, "exit status 44")
	k.Credential.Age(-time.Hour)
	wantUnusable(t, k.Key, inject.Failed)
	k.wantRuns(3)

	k.put("item", claudeSignIn("new-token", tomorrow))
	k.Credential.Age(time.Hour + 2*time.Second)
	want(t, k.Key, "new-token", inject.Healthy)
}

func TestAnOpenedCredentialFailsUntilItsSourceGivesAToken(t *testing.T) {
	d := chatGPT
	d.Source.File = filepath.Join(t.TempDir(), "auth.json")
	open := func() inject.Key {
		credential := testnet.Must(inject.Open(d))(t)
		t.Cleanup(credential.Close)
		return inject.Key{Credential: credential, StandIn: inject.NewStandIn()}
	}
	ring := inject.Keyring{open()}
	testnet.WantText(t, ring.Files(t.Context())[".codex/auth.json"], `"account_id": null`)
	if ring[0].Credential.IsIn(t.Context(), []byte(realKey)) {
		t.Error("a credential with no value is in a text")
	}

	d.Profile = oauth.Profile
	testnet.Check(t, os.Mkdir(d.Source.File, 0o700)) // as Docker makes for a mount whose file is gone
	key := open()
	wantUnusable(t, key, inject.Failed, "no regular file")
	testnet.Check(t, os.Remove(d.Source.File))
	wantUnusable(t, key, inject.Failed, "cannot be read")
	rewrite(t, key, realKey)
	want(t, key, realKey, inject.Healthy)

	k := &keychain{t: t, folder: t.TempDir()}
	d.Source = inject.Source{Command: []string{os.Args[0], "keychain", k.folder}}
	key = open()
	wantUnusable(t, key, inject.Failed, "exit status 44")
	k.put("item", realKey)
	key.Credential.Age(2 * time.Second)
	want(t, key, realKey, inject.Healthy)
}

func TestACommandHasATimeLimit(t *testing.T) {
	k := newKeychain(t, "token", 0)
	k.put("locked", "")
	inject.SetCommandTimeout(t, 50*time.Millisecond)
	k.Credential.Age(time.Hour)
	wantUnusable(t, k.Key, inject.Failed, "did not finish within 50ms")
}

func TestACommandThatPrintsNonsenseGivesNoToken(t *testing.T) {
	for output, phrase := range map[string]string{"": "printed nothing", strings.Repeat("x", 2<<20): "larger than 1 MiB"} {
		k := newKeychain(t, "token", 0)
		k.put("item", output)
		k.Credential.Age(time.Hour)
		wantUnusable(t, k.Key, inject.Failed, phrase)
	}
}

func TestCloseStopsACommandForGood(t *testing.T) {
	k := newKeychain(t, "token", 0)
	k.put("locked", "")
	k.Credential.Age(time.Hour)
	status := make(chan inject.Status)
	go func() { status <- k.Credential.Status(t.Context()) }()
	testnet.Eventually(t, "the command", func() bool { return k.runs() == 2 })
	k.Credential.Close()
	testnet.WantText(t, testnet.Receive(t, "the status", status).Detail, "was stopped")
	k.Credential.Age(time.Hour)
	wantUnusable(t, k.Key, inject.Failed)
	k.wantRuns(2)
}

func TestARefusedRequestRunsNoCommand(t *testing.T) {
	k := newKeychain(t, "token", 0)
	k.Credential.Age(time.Hour)
	for request, header := range map[string]string{"POST api.anthropic.com/v1/files": bearer, claudeMessages: "Authorization: Bearer other"} {
		if _, err := check(t, inject.Keyring{k.Key}, request, header); err == nil {
			t.Errorf("%s passed", request)
		}
	}
	k.wantRuns(1)
}
