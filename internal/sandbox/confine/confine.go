// Package confine uses seccomp to deny a sandbox's command the kinds of socket that get past a
// firewall. Start reading at [RestrictSockets].
//
// A NetworkPolicy covers only a pod's assigned addresses, and only TCP, UDP and SCTP. It leaves open
// the link-local IPv6 address that every interface has, ping, and families such as vsock, which
// network namespaces do not isolate. An unprivileged process cannot change its interfaces, but it can
// give up those sockets for itself and its descendants.
package confine

// RestrictSockets permanently restricts which sockets this process and its descendants can create. It does
// nothing on systems other than Linux. With keepIPv6 it allows IPv6 sockets, even where they could reach
// outside the sandbox.
//
// If IPv6 is enabled on an interface other than loopback, it must deny IPv6 sockets, and fails if
// it cannot. Installing the filter sets no_new_privs, so sudo stops working. In any other sandbox,
// it denies the remaining kinds only if no_new_privs is already set and the system has seccomp.
// If loopback is the only interface, it denies only vsock.
func RestrictSockets(keepIPv6 bool) error { return restrictSockets(keepIPv6) }
