package upstream

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestSilentResolverDelaysOnlyTheFirstConnectionByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := assert.Must(NewDialer(Config{Lookup: func(ctx context.Context, _ string) ([]netip.Addr, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}}))(t)
		waitFor := func(ctx context.Context, name string) time.Duration {
			start := time.Now()
			d.lookUpBriefly(ctx, assert.Must(allowlist.ParseHost(name))(t))
			return time.Since(start)
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		assert.Equal(t, waitFor(impatient, "a.test"), time.Millisecond)
		assert.Equal(t, waitFor(t.Context(), "a.test"), briefLookupTimeout)
		assert.Equal(t, waitFor(t.Context(), "a.test"), silentLookupTimeout)
		assert.Equal(t, waitFor(t.Context(), "b.test"), briefLookupTimeout)
		time.Sleep(silenceMemory)
		assert.Equal(t, waitFor(t.Context(), "a.test"), briefLookupTimeout)
	})
}
