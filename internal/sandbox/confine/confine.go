// Package confine takes from a sandbox's command the kinds of socket that get past a firewall.
//
// A NetworkPolicy is defined for a pod's assigned addresses, and for TCP, UDP and SCTP. It leaves
// open the link-local IPv6 address that every interface has, ping, and families such as vsock,
// which no network namespace holds. A process without privileges cannot change its interfaces,
// but it can give up those sockets with seccomp, for itself and all that it starts.
package confine

// Options says what the command still needs.
type Options struct {
	// KeepIPv6 leaves IPv6 sockets alone, even where they can leave the sandbox.
	KeepIPv6 bool
}

// Sockets confines this process and its descendants for good. It does nothing on a system other than Linux.
//
// If IPv6 is on for an interface other than loopback, then IPv6 sockets must go, and Sockets fails
// unless they have. That sets no_new_privs, so sudo stops working. In any other sandbox the remaining
// kinds are denied only if no_new_privs is set already and the system has seccomp. Where
// there is only loopback, vsock is the one kind to deny.
func Sockets(options Options) error { return sockets(options) }
