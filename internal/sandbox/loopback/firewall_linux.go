package loopback

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

var dnsAddrPort = netip.AddrPortFrom(ResolverAddr, 53)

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
	for _, addr := range c.peerAddrs() {
		drops = append(drops, append(matchDestinationAddr(addr), &expr.Verdict{Kind: expr.VerdictDrop}))
	}
	addChain("foreign", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw, drops)
	return conn.Flush()
}

// redirectRules returns the rules that send DNS and the filter's ports to the relay's listeners.
func redirectRules(c Config) [][]expr.Any {
	var rules [][]expr.Any
	redirect := func(protocol byte, public netip.AddrPort) {
		rules = append(rules, slices.Concat(matchDestinationAddr(public.Addr()), matchProtocol(protocol), matchDestinationPort(public.Port()), redirectToPort(redirectTarget(public).Port())))
	}
	redirect(unix.IPPROTO_UDP, dnsAddrPort)
	redirect(unix.IPPROTO_TCP, dnsAddrPort)
	if !c.isSandbox() {
		return rules
	}
	for protocol := range FilterPorts {
		redirect(unix.IPPROTO_TCP, FilterAddrPort(protocol))
	}
	// Every outside name resolves to the filter's address, which is local to this namespace. Unless
	// its other ports are closed, example.com:8080 would reach the sandbox's own server on port 8080.
	for _, protocol := range []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP} {
		rules = append(rules, slices.Concat(matchDestinationAddr(FilterAddr), matchProtocol(protocol), redirectToPort(closedPort)))
	}
	return rules
}

// register is the nftables register that all of the expressions use.
const register = unix.NFT_REG_1

func matchDestinationAddr(addr netip.Addr) []expr.Any {
	return matchField(expr.PayloadBaseNetworkHeader, destinationAddrOffset, addr.AsSlice())
}

func matchDestinationPort(port uint16) []expr.Any {
	return matchField(expr.PayloadBaseTransportHeader, destinationPortOffset, binary.BigEndian.AppendUint16(nil, port))
}

func matchField(header expr.PayloadBase, offset uint32, value []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: header, Offset: offset, Len: uint32(len(value))},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value},
	}
}

func matchProtocol(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: []byte{protocol}},
	}
}

func redirectToPort(port uint16) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegProtoMin: register},
	}
}
