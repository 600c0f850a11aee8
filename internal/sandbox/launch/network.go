package launch

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// makeNetwork makes one on which the host has no address.
func (s *Sandbox) makeNetwork(ctx context.Context) error {
	e, parts := s.Plan.Engine, s.Stay.Parts
	noAddress := "--opt=com.docker.network.bridge.inhibit_ipv4=true"
	if e == engine.Podman {
		noAddress = "--disable-dns" // its DNS server is all that it takes one for
	}
	err := e.Run(ctx, slices.Concat([]string{"network", "create", "--internal", "--ipv6=false", noAddress}, parts.Labels(), []string{parts.Name(sandbox.Network)})...)
	if err != nil || e != engine.Podman {
		return err
	}
	return s.handOutAddresses(ctx)
}

// handOutAddresses is for a network with no DNS server of the engine's, where each container
// must know the others' addresses before they start.
func (s *Sandbox) handOutAddresses(ctx context.Context) error {
	out, err := s.Plan.Engine.Output(ctx, "network", "inspect", "--format", "{{range .Subnets}}{{.Subnet}}{{end}}", s.Stay.Parts.Name(sandbox.Network))
	if err != nil {
		return err
	}
	subnet, err := netip.ParsePrefix(out)
	if err != nil {
		return fmt.Errorf("the sandbox's network: %w", err)
	}
	s.addresses = map[sandbox.Role]netip.Addr{}
	addr := subnet.Addr().Next() // a gateway's, which must be nobody's
	for _, role := range s.neighbours() {
		addr = addr.Next()
		s.addresses[role] = addr
	}
	return nil
}

// neighbours are the containers on the network.
func (s *Sandbox) neighbours() []sandbox.Role {
	roles := []sandbox.Role{sandbox.Box, sandbox.Relay}
	for _, service := range s.Recipe.Services.Services {
		roles = append(roles, roleOf(service.Name))
	}
	return roles
}

// onNetwork returns the flags that put a container there, under those names.
func (s *Sandbox) onNetwork(role sandbox.Role, names ...string) []string {
	flags := []string{"--network=" + s.Stay.Parts.Name(sandbox.Network)}
	if addr, ok := s.addresses[role]; ok {
		// Or Podman would pass on this machine's /etc/hosts, and leave the host its link-local address.
		return append(flags, "--ip="+addr.String(), "--no-hosts", "--sysctl=net.ipv6.conf.eth0.disable_ipv6=1")
	}
	for _, name := range names {
		flags = append(flags, "--network-alias="+name)
	}
	return flags
}

// behindRelay is onNetwork with no way out but the relay. Without its own DNS server, the
// engine would pass a container's queries to the host's.
func (s *Sandbox) behindRelay(role sandbox.Role, names ...string) []string {
	return append(s.onNetwork(role, names...), "--dns="+s.relay.String(), "--dns-search=.")
}

// addHosts gives a container the names that the engine does not.
func (s *Sandbox) addHosts(a *archive, role sandbox.Role, hostname string) {
	if s.addresses == nil {
		return
	}
	var hosts strings.Builder
	hosts.WriteString("127.0.0.1 localhost\n::1 localhost\n")
	for _, service := range s.Recipe.Services.Services {
		fmt.Fprintln(&hosts, s.addresses[roleOf(service.Name)], strings.Join(service.Names(), " "))
	}
	fmt.Fprintln(&hosts, s.addresses[role], hostname)
	a.file("/etc/hosts", 0o644, hosts.String())
}
