package allowlist

// A Query describes a connection, a request or a provider tool that needs a decision. A Query with
// only a Target is an opaque tunnel, which no method or path rule allows.
type Query struct {
	Target Target
	// Need says which rules can allow the target.
	Need Need

	// Parsed is true for a connection on which each request will be decided separately. A method or
	// path rule for the target is then enough to allow the connection.
	Parsed bool
	// Method and Path describe a request. Path is as it will be sent, without the query. Leave Method
	// empty if the origin might act on another method than the one that the request shows.
	Method, Path string
	// Read is true for a request that only fetches. The pseudo-method [Read] covers such a request.
	Read bool
	// Inspected is true for a request in a session whose other requests to the target are inspected
	// too. The pending entry for such a read offers a READ rule instead of a host-wide one.
	Inspected bool
	// Uninspected is true for a connection that only a TUNNEL rule can allow.
	Uninspected bool
	// Tool, if set, names a tool that the provider at Target would run. Only tool rules then apply.
	Tool string
}

func (q Query) isRequest() bool { return q.Path != "" }

// A Need says what it takes to allow a target that no rule denies.
type Need int

const (
	// AnyRule means that any allow that covers the target is enough. It applies to ordinary hosts.
	AnyRule Need = iota
	// ExactRule means that a wildcard is not enough, and that TUNNEL rules do not count. It applies to AI hosts.
	ExactRule
	// NoRule means that the target is allowed unless it is denied. It applies to the hosts of a
	// session's credentials.
	NoRule
)

// A Verdict is the answer to a [Query].
type Verdict struct {
	// Action is empty if no rule decides the query.
	Action Action
	// Rule is the rule that decided the query, or else the rule that a pending entry would offer. It
	// is zero if the query needs no rule, if no rule can cover it, and for a connection that is
	// allowed ByPath.
	Rule Rule
	// ByPath is true if the target has only method and path rules, such as a READ rule.
	ByPath bool
}

// Decided reports whether the query was allowed or denied.
func (v Verdict) Decided() bool { return v.Action != "" }
