package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
)

const (
	// switchVolume is the relays' folder. A sandbox has it only if it has services.
	switchVolume sandbox.Role = "switch"
	// relaysAtOnce is how many services' relays are started at the same time.
	relaysAtOnce = 4
)

// A member is the sandbox or a service. It lives in the network namespace of a relay of
// its own, which has only a loopback interface.
type member struct {
	loopback.Host
	role, relay sandbox.Role
	hostname    string
}

// members returns the sandbox first, and then its services.
func (s *Sandbox) members() []member {
	hostname := s.Stay.Session.Name
	if slices.Contains(s.Recipe.Services.Hosts(), hostname) { // it would hide that service
		hostname = s.Stay.Resources.Name(sandbox.RoleSandbox)
	}
	members := []member{{loopback.Host{Addr: loopback.Sandbox, Names: []string{hostname}}, sandbox.RoleSandbox, sandbox.RoleRelay, hostname}}
	for i, service := range s.Recipe.Services.Services {
		host := loopback.Host{Addr: members[i].Addr.Next(), Names: service.Names()}
		members = append(members, member{host, roleOf(service.Name), sandbox.Role("relay-" + service.Name), hostnameOf(service)})
	}
	return members
}

func (s *Sandbox) member(role sandbox.Role) member {
	members := s.members()
	return members[slices.IndexFunc(members, func(m member) bool { return m.role == role })]
}

// startRelays returns once every namespace is set up, and the sandbox's relay is joined to the filter.
func (s *Sandbox) startRelays(ctx context.Context) error {
	var starting errgroup.Group
	starting.SetLimit(relaysAtOnce)
	for _, m := range s.members() {
		starting.Go(func() error {
			if err := s.create(ctx, s.relayArguments(m)...); err != nil || m.role == sandbox.RoleSandbox {
				return err // serve starts the sandbox's relay, since it needs its stdin and stdout
			}
			return s.Plan.Engine.Run(ctx, "start", s.Stay.Resources.Name(m.relay))
		})
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	return s.Serve.StartSandbox(ctx, s.Stay)
}

func (s *Sandbox) relayArguments(m member) []string {
	e, parts, small := s.Plan.Engine, s.Stay.Resources, s.Plan
	small.Settings.CPUs, small.Settings.Memory, small.Settings.PIDs = 1, 512<<20, 256
	args := append(parts.Confined(m.relay, small), "--network=none", "--interactive", "--read-only", "--workdir=/", "--user=0:0", "--no-healthcheck",
		"--sysctl=net.ipv4.ip_unprivileged_port_start=0", // so that whoever joins can listen on port 80 with no capability
		parts.Mount(e, sandbox.RoleTools, false), "--entrypoint="+sandbox.Program)
	for _, capability := range loopback.Capabilities {
		args = append(args, "--cap-add="+capability)
	}
	if e == engine.Docker { // which passes these on to whoever joins
		args = append(args, "--hostname="+m.hostname, "--add-host="+m.hostname+":"+m.Addr.String(), "--dns="+loopback.Resolver.String(), "--dns-search=.")
	}
	config := loopback.Config{Self: m.Addr}
	for _, each := range s.members() {
		config.Hosts = append(config.Hosts, each.Host)
	}
	if len(config.Hosts) > 1 {
		// SELinux lets containers use each other's sockets only if they have the same level.
		args = append(args, parts.MountAt(e, switchVolume, loopback.SwitchFolder, true), "--security-opt=label=level:s0")
	}
	encoded, _ := json.Marshal(config) // its types cannot fail
	return append(args, "--", s.Plan.Settings.Image, "inside", string(sandbox.RunRelay), string(encoded))
}

// joinRelay returns the flags that put a container in its relay's namespace.
func (s *Sandbox) joinRelay(role sandbox.Role) []string {
	m := s.member(role)
	flags := []string{"--network=container:" + s.Stay.Resources.Name(m.relay)}
	if s.Plan.Engine == engine.Podman { // which passes nothing on from the relay, and would copy this machine's /etc/hosts
		flags = append(flags, "--hostname="+m.hostname, "--no-hosts")
	}
	return flags
}

// addResolverFiles writes what Podman leaves out where there is no network. Docker mounts the relay's files over them.
func (s *Sandbox) addResolverFiles(a *archive, role sandbox.Role) {
	m := s.member(role)
	a.file("/etc/hosts", 0o644, fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", m.Addr, m.hostname))
	a.file("/etc/resolv.conf", 0o644, fmt.Sprintf("nameserver %s\nsearch .\n", loopback.Resolver))
}
