package allowlist

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// knownTools are the provider tools that a rule can name without a warning.
var knownTools = []string{"web_search", "web_fetch", "code_execution", "connector", "stored", "background", "tool_search", "image_generation"}

// CheckRule says whether a rule should be added with the given action. It returns an error for a rule
// that can never work, and for one that allows a whole public suffix such as *.com. It returns a
// warning for a wildcard over a domain where anyone can host a site, and for an unknown method or tool.
func (g Guard) CheckRule(action Action, rule Rule) (warning string, err error) {
	if rule.tool != "" {
		return unknownToolWarning(rule), nil
	}
	if err := checkTunnel(action, rule); err != nil {
		return "", err
	}
	if action == Deny && rule.HasPath() {
		return "", fmt.Errorf("rule %q: a deny has no method or path. Deny %s, or allow only the paths that you want", rule, rule.HostWide())
	}
	if g.namesBackend(action, rule) {
		return g.checkBackendRule(action, rule)
	}
	if !rule.wildcard || isReservedDomain(rule.host.text) {
		if err := g.CheckHost(rule.host); err != nil {
			return "", reservedRuleError(action, rule, err)
		}
	}
	if action == Allow && rule.wildcard && rule.host != (Host{}) {
		if warning, err := checkPublicSuffix(rule); warning != "" || err != nil {
			return warning, err
		}
	}
	return unknownMethodWarning(rule), nil
}

// checkTunnel refuses TUNNEL anywhere except in an allow for one whole host.
func checkTunnel(action Action, rule Rule) error {
	switch {
	case slices.Contains(rule.Methods(), tunnelKeyword):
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

// namesBackend reports whether rule is for exactly a backend's name, or is a deny that covers one.
func (g Guard) namesBackend(action Action, rule Rule) bool {
	if !rule.wildcard {
		return g.backends.HasHost(rule.host)
	}
	return action == Deny && slices.ContainsFunc(g.backends, func(b Backend) bool { return strings.HasSuffix(b.host.text, "."+rule.host.text) })
}

func (g Guard) checkBackendRule(action Action, rule Rule) (warning string, err error) {
	switch {
	case rule.tunnel:
		return "", fmt.Errorf("rule %q can never work: %s is a backend, and those are always inspected. Allow %s instead", rule, rule.host, rule.HostWide())
	case action == Allow && rule.port != anyPort && !g.backends.overlaps(rule):
		return fmt.Sprintf("%s allows nothing yet, because upstream.backends serves %s only on another port", rule, rule.host), nil
	}
	return unknownMethodWarning(rule), nil
}

func reservedRuleError(action Action, rule Rule, cause error) error {
	if action == Deny {
		return fmt.Errorf("rule %q is not needed: %w, so it is always refused", rule, cause)
	}
	if e, ok := errors.AsType[*ReservedError](cause); ok && e.OpenToBackends {
		return fmt.Errorf("rule %q can never work: %w, and no rule opens that. "+
			"For a server on a private network, give it a name under upstream.backends in the configuration, and allow exactly that name", rule, cause)
	}
	return fmt.Errorf("rule %q can never work: %w, and no rule opens that. "+
		"Run the service inside the sandbox or on its network, where it is reached without the proxy", rule, cause)
}

// checkPublicSuffix checks a wildcard rule against the Public Suffix List.
func checkPublicSuffix(rule Rule) (warning string, err error) {
	// Looking up a name below the host also finds the list's own wildcard entries, such as *.ck.
	name := rule.host.text
	suffix, icann := publicsuffix.PublicSuffix("x." + name)
	switch {
	case len(suffix) < len(name):
		return "", nil
	case icann:
		return "", fmt.Errorf("rule %q allows every domain registered under .%s: name the domains that you need", rule, name)
	case strings.Contains(suffix, "."): // A suffix without a dot is merely an unknown top-level domain.
		return fmt.Sprintf("anyone can host under %s, so %s lets the sandbox reach strangers' sites", name, rule), nil
	}
	return "", nil
}

func unknownMethodWarning(rule Rule) string {
	for _, method := range rule.Methods() {
		if isUnknownMethod(method) {
			return fmt.Sprintf("%s is no usual method, so check its spelling in %s; a rule with no methods allows them all", method, rule)
		}
	}
	return ""
}

func unknownToolWarning(rule Rule) string {
	if slices.Contains(knownTools, rule.tool) {
		return ""
	}
	return fmt.Sprintf("%s is none of the usual tools (%s), so it covers only a tool of just that type", rule, strings.Join(knownTools, ", "))
}
