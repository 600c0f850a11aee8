package server

import (
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/server/notify"
)

// An observer logs what a person would want to know, and passes all on to the feed.
type observer struct {
	feed     *apiserver.Feed
	notifier *notify.Notifier
	log      *zap.Logger
}

func (o observer) SessionOpened(s api.Session) {
	o.feed.SessionChanged(s)
	o.log.Info("session open", zap.String("session", s.Name), zap.String("id", s.ID))
}

func (o observer) SessionChanged(s api.Session) { o.feed.SessionChanged(s) }

func (o observer) SessionEnded(s api.Session) {
	o.feed.SessionChanged(s)
	fields := []zap.Field{zap.String("session", s.Name), zap.String("id", s.ID)}
	if s.Ending != "" {
		fields = append(fields, zap.String("ending", string(s.Ending)))
	}
	o.log.Info("session ended", fields...)
}

func (o observer) RuleChanged(rule api.Rule, removed bool) {
	o.feed.RuleChanged(rule, removed)
	message, scope := "rule made", zap.String("session", rule.SessionName)
	if removed {
		message = "rule removed"
	}
	if rule.Scope == api.ScopeAlways {
		scope = zap.Bool("always", true)
	}
	o.log.Info(message, zap.String(string(rule.Action), rule.Rule), scope, zap.String("id", rule.ID))
}

func (o observer) PendingChanged(p api.Pending) {
	o.feed.PendingChanged(p)
	if p.State == allowlist.Waiting && p.Count == 1 {
		o.notifier.Wake()
		o.log.Info("waiting for a decision", zap.String("session", p.SessionName), zap.String("rule", p.Rule))
	}
}

func (o observer) CredentialMissing(name, credential string) {
	o.log.Warn("a session's credential is no longer configured for its hosts, so they fail: bring it back, or end the session and open a new one",
		zap.String("session", name), zap.String("credential", credential))
}

func (o observer) StoringFailed(err error) {
	if err != nil {
		o.log.Error("changes to sessions or rules are in force but not stored, so a restart would undo them; storing is tried again every second", zap.Error(err))
	} else {
		o.log.Info("the changes to sessions and rules are stored")
	}
}
