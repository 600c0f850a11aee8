package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/inject/internal/mask"
)

const (
	// fetchTimeout bounds one fetch, with all its requests.
	fetchTimeout = 20 * time.Second
	// fetchLead is how long before a token's expiry the next one is fetched.
	fetchLead = 5 * time.Minute
)

// A Fetcher gets a token from a cloud. It sends its requests with the proxy and the roots of transport.
// Its errors are predicates, like the others of this package, and quote no secret.
type Fetcher func(ctx context.Context, transport *http.Transport) (Fetched, error)

// Fetched is what a [Fetcher] got. [SignIn] documents the fields.
type Fetched struct {
	Token, KeyID, SessionToken string
	Expires                    time.Time
}

// A tokenCache keeps the token of a source that only says how to fetch one. Like a [Cache], it has no
// timer. The call that finds a token due starts a fetch, and all calls wait for that.
type tokenCache struct {
	config Config

	mu        sync.Mutex
	transport *http.Transport
	key       Secret // the source's secret at the latest fetch
	state     State
	previous  SignIn        // the token before state.Value's
	inFlight  chan struct{} // closed when the fetch ends; nil between fetches
	due       time.Time
	retryAt   time.Time // earliest time for a fetch after a 401
}

// SetTransport sets the way out for later fetches. The default is a direct connection.
func (c *Cache) SetTransport(transport *http.Transport) {
	c.tokens.mu.Lock()
	defer c.tokens.mu.Unlock()
	c.tokens.transport = transport
}

// Fetches reports whether the source, when it was last read, said how to fetch a token.
func (c *Cache) Fetches() bool {
	state := c.Peek()
	return state.Err == nil && state.Value.fetch != nil
}

// get returns the state of the token for a source in the given state. A fetch ends with lifetime, and the
// wait for it with ctx. The source's own value is returned only along with an error, for its masker.
func (t *tokenCache) get(ctx, lifetime context.Context, source State) State {
	renewing := source.Renewing
	if source.Err == nil {
		renewing = !t.await(ctx, lifetime, source.Value)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.state
	if state.Value == nil || !t.key.equal(source.Value.Token) {
		state.Value, state.Err = source.Value, cmp.Or(state.Err, fmt.Errorf("%s has given no token yet", t.config))
	}
	state.Err, state.StaleErr, state.Renewing = cmp.Or(source.Err, state.Err), cmp.Or(source.StaleErr, state.StaleErr), renewing
	return state
}

// await waits for a fetch with key, if one is due or under way. It returns false if ctx ends first.
func (t *tokenCache) await(ctx, lifetime context.Context, key *Value) bool {
	for {
		done, withKey := t.startIfDue(lifetime, key)
		if done == nil {
			return true
		}
		select {
		case <-done:
		case <-ctx.Done():
			return false
		}
		if withKey {
			return true
		}
	}
}

// startIfDue returns the fetch to wait for, or nil, and whether that fetch is with key.
func (t *tokenCache) startIfDue(lifetime context.Context, key *Value) (done <-chan struct{}, withKey bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isNewKey := !t.key.equal(key.Token)
	if t.inFlight != nil || lifetime.Err() != nil || !isNewKey && time.Now().Before(t.due) {
		return t.inFlight, !isNewKey
	}
	if isNewKey { // A token is not used beyond the key that it came from.
		t.key, t.state.Err = key.Token, fmt.Errorf("%s has changed", t.config)
	}
	t.inFlight = make(chan struct{})
	go t.run(lifetime, key, cmp.Or(t.transport, new(http.Transport)))
	return t.inFlight, true
}

func (t *tokenCache) run(ctx context.Context, key *Value, transport *http.Transport) {
	signIn, err := fetch(ctx, key.fetch, transport)
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.inFlight)
	t.inFlight = nil
	now := time.Now().Round(0) // The wall clock also counts the time in which the machine sleeps.
	if err != nil || t.state.Rejected {
		t.retryAt = now.Add(retryInterval)
	}
	if err != nil {
		t.storeError(fmt.Errorf("%s %s", t.config, key.Masker.Text(err.Error())), now)
		return
	}

	old := t.state.Value
	isSame := old != nil && old.Token.equal(signIn.Token)
	if old != nil && !isSame {
		t.previous = old.SignIn
	}
	masker := mask.New(slices.Concat(signIn.secrets(), t.previous.secrets(), key.secrets(), []string{key.previous.Reveal()})...)
	t.state = State{Value: &Value{SignIn: signIn, Masker: masker}, Rejected: isSame && t.state.Rejected}
	t.due = now.Add(defaultRefresh)
	if left := signIn.Expires.Sub(now); !signIn.Expires.IsZero() {
		// A cloud may hand out the same token until shortly before its end.
		t.due = now.Add(max(left-fetchLead, left/2, retryInterval))
	}
}

// storeError keeps a token in use until it expires. One with no expiry was read from a file, where
// removing it is how a user signs out.
func (t *tokenCache) storeError(err error, now time.Time) {
	if old := t.state; old.Err == nil && old.Value != nil && !old.Rejected && now.Before(old.Value.Expires) {
		t.state.StaleErr = err
		t.due = now.Add(min(minRenewalInterval, old.Value.Expires.Sub(now)))
		return
	}
	t.state.Err, t.state.StaleErr, t.due = err, nil, t.retryAt
}

func fetch(ctx context.Context, fetcher Fetcher, transport *http.Transport) (_ SignIn, err error) {
	defer recoverPanic(&err)
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	fetched, err := fetcher(ctx, transport)
	if err != nil {
		return SignIn{}, err
	}
	token, tokenErr := newSecret(fetched.Token)
	keyID, keyIDErr := newOptionalSecret(fetched.KeyID)
	sessionToken, sessionTokenErr := newOptionalSecret(fetched.SessionToken)
	if errors.Join(tokenErr, keyIDErr, sessionTokenErr) != nil {
		return SignIn{}, errors.New("gave a token that is empty, a stand-in, or not one line of printable ASCII")
	}
	return SignIn{Token: token, KeyID: keyID, SessionToken: sessionToken, Expires: fetched.Expires}, nil
}

func newOptionalSecret(raw string) (Secret, error) {
	if raw == "" {
		return Secret{}, nil
	}
	return newSecret(raw)
}

// reportStatus is like [Cache.ReportStatus].
func (t *tokenCache) reportStatus(v *Value, status int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state.Value == nil || !v.Token.equal(t.state.Value.Token) {
		return
	}
	t.state.Rejected = status == http.StatusUnauthorized
	if t.state.Rejected {
		t.due = t.retryAt
	}
}

// runningFetch returns a channel that is closed when the fetch that is under way ends, or nil.
func (t *tokenCache) runningFetch() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inFlight
}
