package inject

import (
	"context"
	"fmt"
	"time"

	"github.com/sandstile/sandstile/inject/internal/source"
)

// A Health says whether a credential works, as far as is known without asking its provider.
type Health string

// Requests get the credential if it is Healthy, Stale or Rejected. Otherwise they fail with an
// [UnhealthyError].
const (
	// Healthy means that the source gave a token that has not expired.
	Healthy Health = "ok"
	// Stale means that the source's file seems half written or a new token could not be fetched, so the last
	// good value is used, or that the token is being renewed, which requests wait for.
	Stale Health = "stale"
	// Rejected means that the provider's latest answer to the value was a 401, or that AWS refused the keys.
	Rejected Health = "rejected"
	// Expired means that the token is past the expiry time that the source states.
	Expired Health = "expired"
	// Failed means that the source gives no token.
	Failed Health = "failed"
)

// A Status describes a credential's value without revealing it.
type Status struct {
	Health Health
	// Detail says what is wrong and what to do about it. It is empty for a healthy credential. It
	// may name the source, so it must not be shown to a sandbox.
	Detail string
	// Expires is zero if the source does not say when the token expires.
	Expires time.Time
}

// An UnhealthyError is returned for a request whose credential is [Expired] or [Failed]. Unlike
// [Status.Detail], the text of the error may be shown to the sandbox.
type UnhealthyError struct {
	// Credential is the credential's name.
	Credential string
	Status
}

// Error describes the problem without naming the source.
func (e *UnhealthyError) Error() string {
	if e.Health == Expired {
		return fmt.Sprintf("the credential %s cannot be used: %s", e.Credential, e.Detail)
	}
	return fmt.Sprintf("the credential %s cannot be read from its source: `sandstile credentials`, outside the sandbox, says why", e.Credential)
}

// Status returns the credential's status. It first reads the source if that is due, and waits for
// the source until ctx ends at the latest.
func (c *Credential) Status(ctx context.Context) Status {
	if c.isMissing() {
		return Status{Health: Failed, Detail: ErrMissingCredential.Error()}
	}
	return c.status(c.cache.Get(ctx))
}

func (c *Credential) status(state source.State) Status {
	if state.Renewing {
		return Status{Health: Stale, Detail: "it is being renewed"}
	}
	if state.Err != nil {
		return Status{Health: Failed, Detail: state.Err.Error()}
	}
	status := Status{Health: Healthy, Expires: state.Value.Expires}
	switch {
	case state.Value.Expired(time.Now()):
		status.Health = Expired
		status.Detail = fmt.Sprintf("it expired at %s; %s", status.Expires.UTC().Format("2006-01-02 15:04 MST"), c.renewalHint())
	case state.Rejected && c.signs():
		status.Health = Rejected
		status.Detail = "AWS did not accept the keys; check this machine's clock, or " + c.renewalHint()
	case state.Rejected:
		status.Health = Rejected
		status.Detail = "the provider answered 401; " + c.renewalHint()
	case state.StaleErr != nil:
		status.Health = Stale
		status.Detail = state.StaleErr.Error() + ", so the last good value is used"
	}
	return status
}

func (c *Credential) renewalHint() string {
	switch {
	case c.signs():
		return "renew them, as with `aws sso login`; keys in variables need a restart of `sandstile serve`"
	case c.Source().Env != "":
		return "restart `sandstile serve` with a new one"
	case len(c.Source().Renew) > 0:
		return "if its renew command does not help, " + c.profile.SignInHint
	case c.profile.SignInHint != "":
		return "to sign in again, " + c.profile.SignInHint
	}
	if c.profile.BasicUser != "" && c.Profile() == "" {
		return "check the user under basic, or put a new password into its source"
	}
	return "put a new one into its source"
}

// valueForRequest returns the current value, or an [UnhealthyError] if it must not be sent.
func (c *Credential) valueForRequest(ctx context.Context) (*source.Value, error) {
	state := c.cache.Get(ctx)
	if state.Renewing {
		return nil, &UnhealthyError{Credential: c.Name(), Status: c.status(state)} // The request has ended.
	}
	if status := c.status(state); status.Health == Failed || status.Health == Expired {
		return nil, &UnhealthyError{Credential: c.Name(), Status: status}
	}
	return state.Value, nil
}
