package server

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/server/session"
)

// maxPushText is the most bytes that are stored of each text in a push.
const maxPushText = 2000

func (s *server) addPushRoutes() {
	register(s, operation("record-push", http.MethodPost, sandboxPath+"/pushes", "Keep what became of a push that a command has made"),
		func(ctx context.Context, in *sessionInput[api.Push]) (*struct{}, error) {
			return nil, s.recordPush(ctx, in.Session, in.Body)
		})
}

// recordPush stores a push with its session. Its texts come from git and gh, so they are
// redacted and shortened first.
func (s *server) recordPush(ctx context.Context, name string, push api.Push) error {
	found, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return err
	}
	if found.Kind != api.KindSandbox {
		return session.Errorf(session.ErrConflict, "the session %q has no changes to push", found.Name)
	}
	sanitize := func(text string) string {
		text = patch.Redact(ctx, text, s.findSecret)
		return strings.ToValidUTF8(text[:min(len(text), maxPushText)], "")
	}
	push.Failure = sanitize(push.Failure)
	for i, r := range push.Repositories {
		push.Repositories[i] = api.PushResult{Name: sanitize(r.Name), Text: sanitize(r.Text), Link: s.safeLink(ctx, r.Link), Failure: sanitize(r.Failure)}
	}
	return s.Sessions.PutPush(ctx, found.ID, push)
}

// safeLink returns link if it leads to a web page and contains no credential. Otherwise it returns "".
func (s *server) safeLink(ctx context.Context, link string) string {
	parsed, err := url.Parse(link)
	if err != nil || len(link) > maxPushText {
		return ""
	}
	isWebPage := (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Host != ""
	if !isWebPage || parsed.User != nil {
		return ""
	}
	// Redact removes every URL's query. The query is split off here, so that a harmless one may stay.
	words := strings.ReplaceAll(link, "?", " ")
	if patch.Redact(ctx, words, s.findSecret) != words {
		return ""
	}
	return link
}
