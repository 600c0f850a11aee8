package server

import (
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/server/notify"
)

// An observer is the server's session.Observer. It passes each change to the admin API's event feed,
// logs the important ones, and wakes the notifier for a new pending entry.
type observer struct {
	feed     *apiserver.Feed
	notifier *notify.Notifier
	logger   *zap.Logger
}

func (o observer) SessionOpened(s api.Session) {
	o.feed.SessionChanged(s)
	o.logger.Info("session open", zap.String("session", s.Name), zap.String("id", s.ID))
}

func (o observer) SessionChanged(s api.Session) { o.feed.SessionChanged(s) }

func (o observer) SessionEnded(s api.Session) {
	o.feed.SessionChanged(s)
	fields := []zap.Field{zap.String("session", s.Name), zap.String("id", s.ID)}
	if s.Ending != "" {
		fields = append(fields, zap.String("ending", string(s.Ending)))
	}
	o.logger.Info("session ended", fields...)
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
	o.logger.Info(message, zap.String(string(rule.Action), rule.Rule), scope, zap.String("id", rule.ID))
}

func (o observer) PendingChanged(p api.Pending) {
	o.feed.PendingChanged(p)
	if p.State == allowlist.Waiting && p.Count == 1 {
		o.notifier.Wake()
		o.logger.Info("waiting for a decision", zap.String("session", p.SessionName), zap.String("rule", p.Rule))
	}
}

func (o observer) CredentialMissing(sessionName, credential string) {
	o.logger.Warn("a session's credential is no longer configured for its hosts, so they fail: bring it back, or end the session and open a new one",
		zap.String("session", sessionName), zap.String("credential", credential))
}

func (o observer) StoringFailed(err error) {
	if err != nil {
		o.logger.Error("changes to sessions or rules are in force but not stored, so a restart would undo them; storing is tried again every second", zap.Error(err))
	} else {
		o.logger.Info("the changes to sessions and rules are stored")
	}
}
