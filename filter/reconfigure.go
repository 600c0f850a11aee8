package filter

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandstile/sandstile/inject"
)

var errCredentialChanged = errors.New("the credential for it has changed")

// An era is the time from one call of Reconfigure to the next.
type era struct {
	*settings
	ctx      context.Context // ends before anything is changed
	end      context.CancelFunc
	replaced chan struct{} // closed once all is
}

func newEra(s *settings) *era {
	ctx, end := context.WithCancel(context.Background())
	return &era{settings: s, ctx: ctx, end: end, replaced: make(chan struct{})}
}

// currentEra waits for a change that is under way.
func (f *Filter) currentEra() *era {
	for {
		e := f.era.Load()
		if e.ctx.Err() == nil {
			return e
		}
		<-e.replaced
	}
}

// Reconfigure gives new requests all of config but its Sessions, Recorder, CA, SpoolFolder
// and Logger, which stay, as does Limits.Idle for a connection that waits between requests.
// If changeSessions is not nil, requests wait while it runs, and
// each is judged with both changes or with neither. So it must not wait for a disk or a
// network. If either fails, the old Config stays.
//
// Of the open connections it cuts those to an address that is now reserved, and those
// that a change of credentials no longer allows.
func (f *Filter) Reconfigure(config Config, changeSessions func() error) error {
	s, err := newSettings(config)
	if err != nil {
		return err
	}
	f.changing.Lock()
	defer f.changing.Unlock()
	old := f.era.Load()
	old.end()
	defer close(old.replaced)

	if changeSessions != nil {
		if err := changeSessions(); err != nil {
			s.dialer.close()
			f.era.Store(newEra(old.settings))
			return err
		}
	}
	f.era.Store(newEra(s))
	f.origins.cutReserved(s.guard.base)
	f.spawn(func() {
		select {
		case <-time.After(lookupTimeout): // of the last request that uses it
		case <-f.holding.Done():
		}
		old.dialer.close()
	})
	return nil
}

// judgeInOneEra starts again if the configuration changes meanwhile, as it may in a hold.
func (x *exchange) judgeInOneEra(ctx context.Context) error {
	for {
		err := x.judge(ctx, x.hold)
		if x.session.era.ctx.Err() == nil {
			return err
		}
		x.session = x.filter.latest(x.session)
		if err != nil && x.record.Outcome == Pending && !x.verdict.Decided() && x.session.need(x.target.Host) == x.query.Need {
			return err // nobody is asked the same thing twice
		}
		x.swap, x.record.Rule = nil, ""
	}
}

// watchCredentials cuts an allowed request that a later era's credentials would not
// let through in the same way. Its grant watches the rules.
func (x *exchange) watchCredentials() (stop func() bool) {
	ctx, session, need := x.ctx, x.session, x.query.Need
	var swapped *inject.Request
	if x.swap != nil {
		swapped = new(x.greeting.to(x.target))
	}
	return context.AfterFunc(session.era.ctx, func() {
		for now := session; ctx.Err() == nil; {
			now = x.filter.latest(now)
			if now.need(x.target.Host) != need || swapped != nil && !slices.Equal(now.Keys, session.Keys) && isRefused(ctx, now.Keys, *swapped) {
				x.cut(errCredentialChanged)
			}
			select {
			case <-now.era.ctx.Done():
			case <-ctx.Done():
			}
		}
	})
}

// isRefused leaves out a credential's health, which does not matter to a request that has left.
func isRefused(ctx context.Context, keys inject.Keyring, request inject.Request) bool {
	_, err := keys.Check(ctx, request)
	_, unhealthy := errors.AsType[*inject.UnhealthyError](err)
	return err != nil && !unhealthy
}
