package server

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	// maxPushText bounds each text that is kept of a push.
	maxPushText = 2000
	// recordTimeout is for storing a push, which goes on after an interrupt.
	recordTimeout = 10 * time.Second
)

type pushInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Body    api.Push
}

func (s *server) addPushRoutes() {
	route(s, operation("record-push", http.MethodPost, sandboxPath+"/pushes", "Keep what became of a push that a command has made"),
		func(ctx context.Context, in *pushInput) (*struct{}, error) {
			return nil, s.recordPush(ctx, in.Session, in.Body)
		})
}

func (s *server) recordPush(ctx context.Context, name string, push api.Push) error {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return err
	}
	if of.Kind != api.KindSandbox {
		return session.Errorf(session.ErrConflict, "the session %q has no changes to push", of.Name)
	}
	clean := func(text string) string {
		text = patch.Redact(ctx, text, s.secretIn)
		return strings.ToValidUTF8(text[:min(len(text), maxPushText)], "")
	}
	push.Failure = clean(push.Failure)
	for i, r := range push.Repositories {
		push.Repositories[i] = api.PushResult{Name: clean(r.Name), Text: clean(r.Text), Link: s.safeLink(ctx, r.Link), Failure: clean(r.Failure)}
	}
	return s.Sessions.PutPush(ctx, of.ID, push)
}

// safeLink returns link if it leads to a web page and holds no credential, or else "".
func (s *server) safeLink(ctx context.Context, link string) string {
	parsed, err := url.Parse(link)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Host == "" || parsed.User != nil || len(link) > maxPushText {
		return ""
	}
	if words := strings.ReplaceAll(link, "?", " "); patch.Redact(ctx, words, s.secretIn) != words { // a plain query may stay
		return ""
	}
	return link
}

// A PushRecorder keeps the outcome of a session's pushes, for serve and for the commands alike.
type PushRecorder struct {
	Session string // its id
	Record  func(ctx context.Context, session string, push api.Push) error
	// Warn is told if an outcome cannot be stored. That stops no push.
	Warn func(warning string)
}

// Failed keeps a push that has ended before it could send anything.
func (r PushRecorder) Failed(ctx context.Context, cause error) {
	r.finish(ctx, api.Push{ID: newPushID(), State: api.PushFailed, Failure: cause.Error()})
}

// Carry carries a proposal out. It records a push before it starts too, so that one which is killed leaves a trace.
func (r PushRecorder) Carry(ctx context.Context, p *patch.Proposal, consent patch.Consent) ([]patch.Outcome, error) {
	if p.Action != patch.Push || p.Allows(consent) == nil && p.IsEmpty() {
		return p.Carry(ctx, consent)
	}
	push := api.Push{ID: newPushID(), State: api.PushStarted}
	_ = r.put(ctx, push) // if the end cannot be stored either, finish says so
	outcomes, err := p.Carry(ctx, consent)
	for _, result := range p.Results() {
		push.Repositories = append(push.Repositories, api.PushResult(result))
	}
	if push.State = api.PushDone; err != nil {
		if push.State = api.PushFailed; len(push.Repositories) == 0 {
			push.Failure = err.Error()
		}
	}
	r.finish(ctx, push)
	return outcomes, err
}

func (r PushRecorder) finish(ctx context.Context, push api.Push) {
	if err := r.put(ctx, push); err != nil {
		r.Warn("the outcome of this push is not kept with the session: " + err.Error())
	}
}

func (r PushRecorder) put(ctx context.Context, push api.Push) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	push.Time = time.Now()
	return r.Record(ctx, r.Session, push)
}

func newPushID() string { return strings.ToLower(rand.Text()[:12]) }
