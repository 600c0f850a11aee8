package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// ParseSandboxRange parses an item of sandbox_network.
func ParseSandboxRange(s string) (netip.Prefix, error) {
	prefix, err := parseRange(s)
	switch {
	case err != nil:
		return prefix, err
	case prefix.Addr().Is4In6():
		return prefix, fmt.Errorf("write %s as IPv4", prefix)
	case prefix.Bits() == 0:
		return prefix, fmt.Errorf("%s is every address: name only the sandbox's network", prefix)
	}
	return prefix.Masked(), nil
}

// Finalize checks the settings that depend on the command's flags, and fills in their defaults. The caller
// must apply the flags first.
func (c *Config) Finalize() error {
	if !c.Sidecar {
		c.Listen = cmp.Or(c.Listen, "127.0.0.1:3128")
		if c.DNSListen != "" || c.DirectHTTP != "" || c.DirectHTTPS != "" {
			return errors.New("dns.listen and direct need serve --sidecar, since no password there could name a session")
		}
		return nil
	}
	if c.Relay != "" {
		if c.Listen != "" || c.DNSListen != "" || c.DirectHTTP != "" || c.DirectHTTPS != "" {
			return errors.New("with --relay, the relay has the sandbox's ports and answers its DNS: remove listen, dns.listen and direct")
		}
		return nil
	}
	if len(c.SandboxNetwork) == 0 {
		return errors.New("--sidecar asks for no password, so it needs the sandbox's addresses: set sandbox_network, or give --sandbox-network or --relay")
	}
	c.Listen = cmp.Or(c.Listen, ":3128")
	if host, _, err := net.SplitHostPort(c.DNSListen); err == nil {
		c.DirectHTTP = cmp.Or(c.DirectHTTP, net.JoinHostPort(host, "80"))
		c.DirectHTTPS = cmp.Or(c.DirectHTTPS, net.JoinHostPort(host, "443"))
	}
	return nil
}
