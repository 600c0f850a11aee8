package session

import (
	"fmt"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
)

// CheckTunnel refuses a TUNNEL rule for an AI host or one of credentialHosts. The filter
// would ignore it.
func CheckTunnel(rule allowlist.Rule, credentialHosts []allowlist.Host) error {
	if host := rule.Host(); rule.IsTunnel() && (inject.IsAIHost(host) || slices.Contains(credentialHosts, host)) {
		return fmt.Errorf("rule %q can never work: %s is an AI host or a credential's host, and those are not tunnelled", rule, host)
	}
	return nil
}

func (o *Options) credentialHosts() (hosts []allowlist.Host) {
	for _, credential := range o.Credentials {
		for _, target := range credential.Targets() {
			hosts = append(hosts, target.Host)
		}
	}
	return hosts
}
