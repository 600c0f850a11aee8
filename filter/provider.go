package filter

import (
	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
)

// A providerAction is something that a model request would have the provider do, and that a rule
// must allow: run one of its own tools, or fetch a URL.
type providerAction struct {
	query   allowlist.Query
	verdict allowlist.Verdict
	fetch   *entry // the URL's own record; nil for a tool
}

func newProviderTool(provider allowlist.Target, name string) *providerAction {
	return &providerAction{query: allowlist.Query{Target: provider, Tool: name}}
}

func newProviderFetch(s *activeSession, providerHost string, url inject.Fetch) *providerAction {
	r := newFetchRequest(url)
	a := &providerAction{query: newQuery(s, r), fetch: newEntry(s, r)}
	a.fetch.FetchedBy = providerHost
	return a
}

// check applies the session's policy, and fails if no decision by a person could allow the action.
func (a *providerAction) check(s *activeSession) error {
	if a.fetch != nil {
		if err := s.generation.dialer.CheckTarget(a.query.Target); err != nil {
			return err
		}
		a.query.Need = s.needForHost(a.query.Target.Host) // The provider gets no credential, whatever the route.
		if a.query.Need == allowlist.NoRule {
			return fetchFromCredentialHost(a.query.Target) // The URL could carry someone else's key.
		}
	}
	if err := checkReadOnly(s, a.query); err != nil {
		return err
	}
	a.verdict = s.Rules.Decide(a.query)
	switch {
	case a.verdict.Action == allowlist.Deny:
		return denied(a.query, a.verdict.Rule)
	case a.verdict.Rule == allowlist.Rule{}:
		return s.noRuleToOffer(a.query)
	}
	return nil
}

// refuse records that the action was refused with r. It returns the refusal of the model request,
// and notes in that request's record which rule was involved.
func (a *providerAction) refuse(r refusal, request *entry) *refusal {
	rule := a.verdict.Rule.String()
	if r.reason == Denied {
		request.Rule = rule
	}
	if a.fetch != nil {
		switch r.reason {
		case Denied:
			a.fetch.Rule, rule = rule, allowlist.RuleFor(a.query.Target).String()
		case NotAllowed:
			a.fetch.NeededRule = rule
		default:
		}
		a.fetch.refuse(&r)
		r.text = "The request names a URL for the provider to fetch. " + r.text
	}
	request.NeededRule = ""
	if r.reason.outcome() == Blocked {
		request.NeededRule = rule
	}
	return &r
}

// recordAllowed puts a URL on the Network list, or names a tool's rule in the request's record.
func (a *providerAction) recordAllowed(request *entry) error {
	if a.fetch == nil {
		request.Rule = a.verdict.Rule.String()
		return nil
	}
	a.fetch.Outcome, a.fetch.Rule, a.fetch.Open = Allowed, a.verdict.Rule.String(), false
	a.fetch.Detail = "The provider may be asked to fetch this URL. Sandstile cannot see whether it does."
	return a.fetch.save()
}

// abandon completes the record of a URL that was held, when its model request ends for another reason.
func (a *providerAction) abandon() {
	switch {
	case a.fetch == nil || a.fetch.Outcome != Pending:
	case a.verdict.Action == allowlist.Deny:
		a.fetch.refuse(denied(a.query, a.verdict.Rule))
	case a.verdict.Decided():
		a.fetch.refuse(connectionCut(a.query.Target, errNotSent))
	default:
		a.fetch.refuse(undecided(a.fetch.session.Name, a.query, a.verdict.Rule, allowlist.ErrUndecided))
	}
}
