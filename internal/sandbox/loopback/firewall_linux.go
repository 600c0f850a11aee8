package loopback

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

var dnsAddress = netip.AddrPortFrom(Resolver, 53)

const (
	// firstRelayPort is above the ports that Linux gives to clients.
	firstRelayPort = 64000
	// closedPort is one on which no program listens.
	closedPort = 1

	// These are offsets in an IPv4 header, and in a TCP or UDP header.
	destinationOffset = 16
	portOffset        = 2
)

// redirected returns where the relay really listens. If it held a port such as 80, no program
// in the namespace could listen on that port of all addresses.
func redirected(served netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(served.Addr(), firstRelayPort+served.Port()%1000)
}

// installFirewall sets the namespace's own nftables rules, all or none of them.
func installFirewall(c Config) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "sandstile"})
	conn.FlushTable(table)
	add := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules [][]expr.Any) {
		chain := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority})
		for _, rule := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
		}
	}
	add("sent", nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest, redirections(c))
	add("received", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest, redirections(c))

	// Linux delivers to this namespace whatever is routed to its loopback interface. The switch
	// has its copy of a packet for another one before this hook runs.
	var drops [][]expr.Any
	for _, addr := range c.others() {
		drops = append(drops, append(toAddress(addr), &expr.Verdict{Kind: expr.VerdictDrop}))
	}
	add("foreign", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw, drops)
	return conn.Flush()
}

func redirections(c Config) (rules [][]expr.Any) {
	redirect := func(protocol byte, served netip.AddrPort) {
		rules = append(rules, slices.Concat(toAddress(served.Addr()), over(protocol), toPort(served.Port()), changePort(redirected(served).Port())))
	}
	redirect(unix.IPPROTO_UDP, dnsAddress)
	redirect(unix.IPPROTO_TCP, dnsAddress)
	if !c.isSandbox() {
		return rules
	}
	for protocol := range Ports {
		redirect(unix.IPPROTO_TCP, Address(protocol))
	}
	// Every outside name has the filter's address, so example.com:8080 would otherwise be the sandbox's own server.
	for _, protocol := range []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP} {
		rules = append(rules, slices.Concat(toAddress(Filter), over(protocol), changePort(closedPort)))
	}
	return rules
}

const register = unix.NFT_REG_1

func toAddress(addr netip.Addr) []expr.Any {
	return fieldIs(expr.PayloadBaseNetworkHeader, destinationOffset, addr.AsSlice())
}

func toPort(port uint16) []expr.Any {
	return fieldIs(expr.PayloadBaseTransportHeader, portOffset, binary.BigEndian.AppendUint16(nil, port))
}

func fieldIs(header expr.PayloadBase, offset uint32, value []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: header, Offset: offset, Len: uint32(len(value))},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value},
	}
}

func over(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: []byte{protocol}},
	}
}

func changePort(port uint16) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegProtoMin: register},
	}
}
