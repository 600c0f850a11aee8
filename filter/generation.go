package filter

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/upstream"
)

// settings are the part of a [Config] that a reload can replace. They never change.
type settings struct {
	limits          limits.Config
	idleTimeout     time.Duration
	aiHosts         map[allowlist.Host]bool // of the configured credentials
	backends        allowlist.Backends
	credentialHosts map[allowlist.Host]bool
	dialer          *upstream.Dialer
}

func newSettings(config Config) (*settings, error) {
	l, backends := config.Limits.withDefaults(), slices.Clone(config.Backends)
	dialer, err := upstream.NewDialer(upstream.Config{
		Guard: config.Guard, Backends: backends, DNSServers: config.DNSServers, UpstreamProxy: config.UpstreamProxy, NoProxy: config.NoProxy,
		ByName: config.UpstreamByName, RootCAs: config.RootCAs, Lookup: config.Lookup, Dial: config.Dial, IdleTimeout: l.Idle,
	})
	if err != nil {
		return nil, err
	}
	s := &settings{
		limits:          limits.Config{Connections: l.Connections, Memory: l.Memory, TotalMemory: l.TotalMemory},
		idleTimeout:     l.Idle,
		aiHosts:         map[allowlist.Host]bool{},
		backends:        backends,
		credentialHosts: map[allowlist.Host]bool{},
		dialer:          dialer,
	}
	for _, credential := range config.Credentials {
		for _, target := range credential.Targets() {
			s.credentialHosts[target.Host] = true
		}
		for _, host := range credential.AIHosts() {
			s.aiHosts[host] = true
		}
	}
	return s, nil
}

// A generation is the configuration from one reload to the next. A request is decided within a
// single generation, so that it sees all of a reload or none of it.
type generation struct {
	*settings
	ctx      context.Context // ends before a reload changes anything
	end      context.CancelFunc
	replaced chan struct{} // closed once the reload is complete
}

func (g *generation) hasEnded() bool { return g.ctx.Err() != nil }

// generations holds the latest generation.
type generations struct {
	latest atomic.Pointer[generation]
}

// start makes a new generation the latest.
func (g *generations) start(s *settings) {
	ctx, end := context.WithCancel(context.Background())
	g.latest.Store(&generation{settings: s, ctx: ctx, end: end, replaced: make(chan struct{})})
}

// current returns the generation in force. If a reload is under way, it waits for that.
func (g *generations) current() *generation {
	for {
		latest := g.latest.Load()
		if !latest.hasEnded() {
			return latest
		}
		<-latest.replaced
	}
}
