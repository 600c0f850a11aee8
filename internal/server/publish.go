package server

import (
	"context"
	"errors"
	"os"
	"sync"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/agent/environment"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/server/writeback"
)

// A publisher keeps the state folder's files in line with the configuration in force: the
// trust files, the folder's own admin token and the note for the commands. It writes on its
// own goroutine, so that a reload never waits for the disk before it takes effect.
type publisher struct {
	*writeback.Writer
	lease    *state.Lease
	tokens   *apiserver.Tokens
	adminURL string
	log      *zap.Logger

	mu     sync.Mutex
	wanted *publication

	announced state.Serving // only write uses it
}

// A publication is what one configuration asks for.
type publication struct {
	token adminToken // zero for the folder's own
	trust environment.Trust
}

// change puts a configured admin token in force at once. The rest is left to the next write.
func (p *publisher) change(wanted publication) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if wanted.token != p.wanted.token { // if it is zero, none is accepted until the folder's has been read
		p.setToken(wanted.token.value)
	}
	p.wanted = &wanted
}

func (p *publisher) setToken(token string) {
	if p.tokens.SetAdminToken(token) && token != "" {
		p.log.Info("the admin token has changed, and every page is signed out")
	}
}

func (p *publisher) write() error {
	p.mu.Lock()
	wanted := p.wanted
	p.mu.Unlock()
	return errors.Join(p.announce(wanted), p.lease.WriteTrust(wanted.trust))
}

func (p *publisher) announce(wanted *publication) error {
	token, err := wanted.token.orFolders(p.lease)
	if err != nil {
		return err
	}
	p.mu.Lock()
	if p.wanted == wanted { // or a later reload has chosen another
		p.setToken(token.value)
	}
	p.mu.Unlock()

	return p.tokens.PublishCommandToken(func(forCommands string) error {
		note := state.Serving{PID: os.Getpid(), AdminURL: p.adminURL, TokenFile: token.file, Token: forCommands}
		if note == p.announced {
			return nil
		}
		if err := p.lease.Announce(note); err != nil {
			return err
		}
		p.announced = note
		return nil
	})
}

// announce is the last step of a start, after which the commands find serve.
func (d *Daemon) announce(context.Context) error {
	d.publisher = &publisher{
		lease: d.lease, tokens: d.tokens, adminURL: "http://" + reachable(d.Admin), log: d.options.Logger,
		wanted: &publication{d.configuredToken, d.trust},
	}
	if err := d.publisher.announce(d.publisher.wanted); err != nil {
		return err
	}
	d.publisher.Writer = writeback.Start(d.publisher.write, d.logWriting("the state folder's files"))
	d.closers = append(d.closers, func() error {
		_ = d.publisher.Close() // the next start writes those files anew
		return nil
	})
	return nil
}

// logWriting returns a writer's report for what it writes.
func (d *Daemon) logWriting(what string) func(error) {
	return func(err error) {
		if err != nil {
			d.options.Logger.Error("cannot write "+what+"; that is tried again every second", zap.Error(err))
		} else {
			d.options.Logger.Info("wrote " + what)
		}
	}
}
