package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
)

const (
	// switchVolume holds the Unix sockets over which the relays exchange packets. Only a sandbox
	// with services has it.
	switchVolume sandbox.Role = "switch"

	maxParallelRelayStarts = 4

	relayCPUs   = 1
	relayMemory = 512 << 20
	relayPIDs   = 256
)

// A host is the sandbox or one of its services, as a member of the sandbox's network. Each host
// lives in the network namespace of its own relay, which has only a loopback interface.
type host struct {
	role      sandbox.Role
	relayRole sandbox.Role
	addr      netip.Addr
	hostname  string
	dnsNames  []string
}

// hosts returns the sandbox first, and then its services.
func (l *Launcher) hosts() []host {
	hostname := l.Run.Session.Name
	if slices.Contains(l.Recipe.Services.Hosts(), hostname) { // The session's name would hide a service.
		hostname = l.name(sandbox.RoleSandbox)
	}
	addr := loopback.SandboxAddr
	hosts := []host{{role: sandbox.RoleSandbox, relayRole: sandbox.RoleRelay, addr: addr, hostname: hostname, dnsNames: []string{hostname}}}
	for _, service := range l.Recipe.Services.Services {
		addr = addr.Next()
		hosts = append(hosts, host{
			role:      sandbox.ServiceRole(service.Name),
			relayRole: sandbox.Role("relay-" + service.Name),
			addr:      addr,
			hostname:  serviceHostname(service),
			dnsNames:  service.Names(),
		})
	}
	return hosts
}

// host returns the host whose container has the given role.
func (l *Launcher) host(role sandbox.Role) host {
	hosts := l.hosts()
	return hosts[slices.IndexFunc(hosts, func(h host) bool { return h.role == role })]
}

// startRelays returns once every network namespace is set up and the sandbox's relay is connected
// to the filter.
func (l *Launcher) startRelays(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(maxParallelRelayStarts)
	for _, host := range l.hosts() {
		group.Go(func() error {
			if err := l.engine().Create(ctx, l.relayArgs(host)); err != nil {
				return err
			}
			if host.role == sandbox.RoleSandbox {
				return nil // Serve starts this relay, because it needs the relay's stdin and stdout.
			}
			return l.engine().Start(ctx, l.name(host.relayRole))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.Serve.StartSandbox(ctx, l.Run)
}

// relayArgs returns the arguments that create a host's relay.
func (l *Launcher) relayArgs(h host) []string {
	e, r := l.engine(), l.Run.Resources
	plan := l.Plan
	plan.Settings.CPUs, plan.Settings.Memory, plan.Settings.PIDs = relayCPUs, relayMemory, relayPIDs

	args := append(e.ConfinementFlags(r, plan, h.relayRole),
		"--network=none", "--interactive", "--read-only", "--workdir=/", "--user=0:0", "--no-healthcheck",
		"--sysctl=net.ipv4.ip_unprivileged_port_start=0", // The host can listen on port 80 without a capability.
		e.MountFlag(r, sandbox.RoleTools, engine.ReadOnly), engine.EntrypointFlag)
	for _, capability := range loopback.RelayCapabilities {
		args = append(args, "--cap-add="+capability)
	}
	if plan.Engine == sandbox.Docker {
		// Docker passes these on to the container that joins the relay's namespace.
		args = append(args, "--hostname="+h.hostname, "--add-host="+h.hostname+":"+h.addr.String(),
			"--dns="+loopback.ResolverAddr.String(), "--dns-search=.")
	}

	config := loopback.Config{Self: h.addr}
	for _, peer := range l.hosts() {
		config.Hosts = append(config.Hosts, loopback.Host{Addr: peer.addr, Names: peer.dnsNames})
	}
	if len(config.Hosts) > 1 {
		// SELinux lets containers use each other's sockets only if they have the same level.
		args = append(args, e.MountAtFlag(r, switchVolume, loopback.SwitchFolder, engine.ReadWrite), "--security-opt=label=level:s0")
	}
	encoded, _ := json.Marshal(config) // These types always marshal.
	return slices.Concat(args, engine.JobArgs(plan, sandbox.JobRelay), []string{string(encoded)})
}

// networkFlags returns the flags that put a container into its relay's network namespace.
func (l *Launcher) networkFlags(role sandbox.Role) []string {
	h := l.host(role)
	flags := []string{"--network=container:" + l.name(h.relayRole)}
	if l.Plan.Engine == sandbox.Podman {
		// Podman passes nothing on from the relay, and would copy this machine's /etc/hosts.
		flags = append(flags, "--hostname="+h.hostname, "--no-hosts")
	}
	return flags
}

// addResolverFiles adds the files that Podman leaves out of a container with no network. Docker
// mounts the relay's own files over them.
func (h host) addResolverFiles(a *archive) {
	a.addFile("/etc/hosts", 0o644, fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", h.addr, h.hostname))
	a.addFile("/etc/resolv.conf", 0o644, fmt.Sprintf("nameserver %s\nsearch .\n", loopback.ResolverAddr))
}
