package loopback

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/filter"
)

var (
	dnsAddrPort = netip.AddrPortFrom(ResolverAddr, 53)
	// sharedDNSAddrPort is where the services' relays reach the DNS server of the sandbox's relay.
	sharedDNSAddrPort = netip.AddrPortFrom(FilterAddr, 53)
)

const (
	// firstRelayPort is the start of the ports on which a relay really listens. They are above
	// the ports that Linux gives to clients.
	firstRelayPort = 64000
	// closedPort is a port on which no program listens.
	closedPort = 1

	destinationAddrOffset = 16 // in an IPv4 header
	destinationPortOffset = 2  // in a TCP or UDP header
)

// redirectTarget returns where the relay really listens for an address that it offers. If it held
// a port such as 80 itself, no program in the namespace could listen on that port of 0.0.0.0.
func redirectTarget(public netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(public.Addr(), firstRelayPort+public.Port()%1000)
}

// installFirewall sets the namespace's nftables rules in one transaction.
func installFirewall(c Config) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "sandstile"})
	conn.FlushTable(table)
	addChain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules [][]expr.Any) {
		chain := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority})
		for _, rule := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
		}
	}
	addChain("sent", nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest, redirectRules(c))
	addChain("received", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest, redirectRules(c))

	// Linux delivers locally whatever is routed to the loopback interface, so a packet for another
	// namespace must be dropped. The switch has its copy of that packet before this hook runs.
	var drops [][]expr.Any
	for _, prefix := range c.peerPrefixes() {
		drops = append(drops, append(matchDestination(prefix), &expr.Verdict{Kind: expr.VerdictDrop}))
	}
	addChain("foreign", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw, drops)
	return conn.Flush()
}

// redirectRules returns the rules that send DNS, the filter's ports and the outside names' ports to
// the relay's listeners. The first rule that matches applies.
func redirectRules(c Config) [][]expr.Any {
	const tcp, udp, anyPort = unix.IPPROTO_TCP, unix.IPPROTO_UDP, 0
	var rules [][]expr.Any
	redirect := func(protocol byte, prefix netip.Prefix, port uint16, to netip.AddrPort) {
		rule := slices.Concat(matchDestination(prefix), matchProtocol(protocol))
		if port != anyPort {
			rule = append(rule, matchDestinationPort(port)...)
		}
		rules = append(rules, append(rule, redirectTo(to)...))
	}
	offer := func(protocol byte, public netip.AddrPort) {
		redirect(protocol, hostPrefix(public.Addr()), public.Port(), redirectTarget(public))
	}
	offer(udp, dnsAddrPort)
	offer(tcp, dnsAddrPort)
	if !c.isSandbox() {
		return rules
	}
	if len(c.peerAddrs()) > 0 {
		offer(udp, sharedDNSAddrPort)
	}
	for protocol, port := range FilterPorts {
		offer(tcp, FilterAddrPort(protocol))
		if protocol != filter.Proxy {
			redirect(tcp, OutsideRange, port, redirectTarget(FilterAddrPort(protocol)))
		}
	}
	redirect(tcp, OutsideRange, anyPort, redirectTarget(FilterAddrPort(filter.Proxy)))

	// The addresses that outside names resolve to are local to this namespace. Unless their other
	// ports are closed, traffic for those names would reach the sandbox's own servers.
	closed := netip.AddrPortFrom(FilterAddr, closedPort)
	redirect(udp, OutsideRange, anyPort, closed)
	redirect(udp, hostPrefix(FilterAddr), anyPort, closed)
	redirect(tcp, hostPrefix(FilterAddr), anyPort, closed)
	return rules
}

// register is the nftables register that the expressions use. A redirect needs a second one for its port.
const register, portRegister = unix.NFT_REG_1, unix.NFT_REG_2

func matchDestination(prefix netip.Prefix) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: destinationAddrOffset, Len: net.IPv4len},
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: net.IPv4len, Mask: ipNet(prefix).Mask, Xor: make([]byte, net.IPv4len)},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: prefix.Addr().AsSlice()},
	}
}

func matchDestinationPort(port uint16) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: destinationPortOffset, Len: 2},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: binary.BigEndian.AppendUint16(nil, port)},
	}
}

func matchProtocol(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: []byte{protocol}},
	}
}

func redirectTo(to netip.AddrPort) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: register, Data: to.Addr().AsSlice()},
		&expr.Immediate{Register: portRegister, Data: binary.BigEndian.AppendUint16(nil, to.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: register, RegProtoMin: portRegister},
	}
}
