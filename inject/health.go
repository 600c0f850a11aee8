package inject

import (
	"context"
	"fmt"
	"time"
)

// A Health says whether a credential works, as far as is known without asking
// its provider.
type Health string

// With the first three, requests get the credential. With the others they fail.
const (
	Healthy  Health = "ok"
	Stale    Health = "stale"    // its file is not complete, so the last good value is used
	Rejected Health = "rejected" // the provider's latest answer to it was a 401
	Expired  Health = "expired"
	Failed   Health = "failed" // its source gives no token
)

// A Status is what may be shown about a credential's value.
type Status struct {
	Health  Health
	Detail  string    // what is wrong and what to do; empty if it is healthy
	Expires time.Time // zero if the source does not say
}

// An UnhealthyError is for a request whose credential is [Expired] or has
// [Failed]. Its text is fit for the sandbox. The detail of a failure is not, since
// it names the source.
type UnhealthyError struct {
	Credential string
	Status
}

func (e *UnhealthyError) Error() string {
	if e.Health == Expired {
		return fmt.Sprintf("the credential %s cannot be used: %s", e.Credential, e.Detail)
	}
	return fmt.Sprintf("the credential %s cannot be read from its source: `sandstile credentials`, outside the sandbox, says why", e.Credential)
}

// Status reads the source if it is due, and waits for it no longer than ctx lasts.
func (c *Credential) Status(ctx context.Context) Status {
	if c.missing() {
		return Status{Health: Failed, Detail: ErrMissingCredential.Error()}
	}
	return c.statusOf(c.supply.current(ctx))
}

func (c *Credential) statusOf(s state) Status {
	switch {
	case s.failure != nil:
		return Status{Failed, s.failure.Error(), time.Time{}}
	case s.expired(time.Now()):
		return Status{Expired, fmt.Sprintf("it expired at %s; %s", s.expires.UTC().Format("2006-01-02 15:04 MST"), c.remedy()), s.expires}
	case s.rejected:
		return Status{Rejected, "the provider answered 401; " + c.remedy(), s.expires}
	case s.flaw != nil:
		return Status{Stale, s.flaw.Error() + ", so the last good value is used", s.expires}
	}
	return Status{Healthy, "", s.expires}
}

func (c *Credential) remedy() string {
	switch again := c.profile.SignIn.Again; {
	case c.Source().Env != "":
		return "restart `sandstile serve` with a new one"
	case again != "":
		return "to sign in again, " + again
	}
	return "put a new one into its source"
}

// usable returns the value for a request.
func (c *Credential) usable(ctx context.Context) (*value, error) {
	s := c.supply.current(ctx)
	if status := c.statusOf(s); status.Health == Failed || status.Health == Expired {
		return nil, &UnhealthyError{c.Name(), status}
	}
	return s.value, nil
}
