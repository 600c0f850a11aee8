package allowlist

import (
	"fmt"
	"slices"
)

// tunnelWord starts a rule like "TUNNEL example.com".
const tunnelWord = "TUNNEL"

// IsTunnel reports whether r passes its host without inspection.
func (r Rule) IsTunnel() bool { return r.tunnel }

// Tunnel returns the rule that passes r's host without inspection. A tool's rule stays as it is.
func (r Rule) Tunnel() Rule {
	r.requests, r.tunnel = requestSet{}, r.tool == ""
	return r
}

// checkTunnel refuses a TUNNEL rule for anything but all of one host.
func checkTunnel(action Action, rule Rule) error {
	switch {
	case slices.Contains(rule.Methods(), tunnelWord):
		return fmt.Errorf("rule %q: a tunnel shows no method or path, so write %s", rule, rule.Tunnel())
	case !rule.tunnel:
		return nil
	case action == Deny:
		return fmt.Errorf("rule %q: TUNNEL is only for an allow. To have the host inspected again, remove that allow; to close it, deny %s", rule, rule.HostWide())
	case rule.wildcard:
		return fmt.Errorf("rule %q: a tunnel is for one host, so name each host that needs one", rule)
	}
	return nil
}

// tunnelFor returns the TUNNEL rule that covers a query. There is none for an AI host or
// a credential's.
func (s scopes) tunnelFor(q Query) (Rule, bool) {
	if q.Need == AnyRule && len(s[0].tunnels)+len(s[1].tunnels) > 0 {
		for rule := range candidates(Allow, Rule{host: q.Target.Host, ports: ports(q.Target.Port)}, false) {
			if s[0].tunnels[rule]+s[1].tunnels[rule] > 0 {
				return rule.Tunnel(), true
			}
		}
	}
	return Rule{}, false
}
