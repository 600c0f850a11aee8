package loopback

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"path"
	"sync"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// A frame is a virtio header, an Ethernet header and an IPv4 packet. The virtio header
	// describes the checksums and segmentation that the kernel has deferred. Passing it on spares
	// both sides that work.
	virtioHeaderSize   = 10
	ethernetHeaderSize = 14
	maxFrameSize       = virtioHeaderSize + ethernetHeaderSize + math.MaxUint16

	captureBufferSize = 8 << 20
	relayStartTimeout = 30 * time.Second
	relayPollInterval = 10 * time.Millisecond
)

// A packetSwitch passes whole IP packets between this namespace and the others. TCP and UDP
// therefore work on every port, a closed port refuses connections, and a server sees its client's
// own address. As on any network, a packet that cannot be delivered is dropped.
//
// A sandbox with no services has a nil switch, whose methods do nothing.
type packetSwitch struct {
	loopback   *socket.Conn    // a packet socket on the loopback interface
	inboxes    []*net.UnixConn // one for each address of this namespace
	goroutines sync.WaitGroup
}

// inboxAddr returns the Unix socket that receives the packets for addr.
func inboxAddr(addr netip.Addr) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: path.Join(SwitchFolder, addr.String())}
}

// openSwitch opens the switch's sockets, which needs root. It creates the inboxes last, because
// they tell the sandbox's relay that this namespace is ready.
func openSwitch(c Config) (*packetSwitch, error) {
	if len(c.peerAddrs()) == 0 {
		return nil, nil
	}
	loopback, err := openPacketSocket(c.peerPrefixes())
	if err != nil {
		return nil, err
	}
	s := &packetSwitch{loopback: loopback}
	oldUmask := unix.Umask(0) // The other relays write to the inboxes as ordinary users.
	defer unix.Umask(oldUmask)
	for _, addr := range c.localAddrs() {
		inbox, err := net.ListenUnixgram("unixgram", inboxAddr(addr))
		if err != nil {
			s.close()
			return nil, err
		}
		s.inboxes = append(s.inboxes, inbox)
	}
	return s, nil
}

// openPacketSocket returns a packet socket on the loopback interface that receives only the packets for prefixes.
func openPacketSocket(prefixes []netip.Prefix) (*socket.Conn, error) {
	var program []bpf.Instruction
	for _, prefix := range prefixes {
		program = append(program,
			bpf.LoadAbsolute{Off: ethernetHeaderSize + destinationAddrOffset, Size: net.IPv4len},
			bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: binary.BigEndian.Uint32(ipNet(prefix).Mask)},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: binary.BigEndian.Uint32(prefix.Addr().AsSlice()), SkipFalse: 1},
			bpf.RetConstant{Val: maxFrameSize},
		)
	}
	assembled, err := bpf.Assemble(append(program, bpf.RetConstant{Val: 0}))
	if err != nil {
		return nil, err
	}
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0, "packet", nil)
	if err != nil {
		return nil, err
	}
	ipv4 := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP)) // htons
	err = errors.Join(
		conn.SetBPF(assembled),
		conn.SetsockoptInt(unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		conn.SetReadBuffer(captureBufferSize),
		conn.Bind(&unix.SockaddrLinklayer{Protocol: ipv4, Ifindex: loopbackIndex}),
	)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// start switches packets in the background until close is called. It calls onError when one
// direction stops.
func (s *packetSwitch) start(onError func(error)) {
	if s == nil {
		return
	}
	s.goroutines.Go(func() { onError(s.send()) })
	for _, inbox := range s.inboxes {
		s.goroutines.Go(func() { onError(s.receive(inbox)) })
	}
}

// send passes the packets that this namespace sends to the inboxes of the others.
func (s *packetSwitch) send() error {
	outboxes := map[netip.Addr]*net.UnixConn{}
	frame := make([]byte, maxFrameSize)
	for {
		n, err := s.loopback.Read(frame)
		if errors.Is(err, unix.EINVAL) { // The kernel cannot make a virtio header for this one packet.
			continue
		}
		if err != nil {
			return err
		}
		to := netip.AddrFrom4([4]byte(frame[virtioHeaderSize+ethernetHeaderSize+destinationAddrOffset:]))
		if OutsideRange.Contains(to) {
			to = FilterAddr
		}
		if outboxes[to] == nil {
			outbox, err := net.DialUnix("unixgram", nil, inboxAddr(to))
			if err != nil { // That relay has not started yet.
				continue
			}
			defer outbox.Close()
			outboxes[to] = outbox
		}
		_, _ = outboxes[to].Write(frame[:n])
	}
}

// receive injects the packets from an inbox into this namespace.
func (s *packetSwitch) receive(inbox *net.UnixConn) error {
	frame := make([]byte, maxFrameSize)
	for {
		n, err := inbox.Read(frame)
		if err != nil {
			return err
		}
		_, _ = s.loopback.Write(frame[:n])
	}
}

func (s *packetSwitch) close() {
	if s == nil {
		return
	}
	_ = s.loopback.Close()
	for _, inbox := range s.inboxes {
		_ = inbox.Close()
	}
	s.goroutines.Wait()
}

// waitForRelays returns once every service's namespace is set up, so that each service has its
// address when it starts.
func waitForRelays(ctx context.Context, c Config) error {
	ctx, cancel := context.WithTimeout(ctx, relayStartTimeout)
	defer cancel()
	for _, host := range c.Hosts {
		if host.Addr == c.Self {
			continue
		}
		for {
			if _, err := os.Stat(inboxAddr(host.Addr).Name); err == nil {
				break
			}
			select {
			case <-ctx.Done():
				return fmt.Errorf("the relay of the service %s has not started", host.Names[0])
			case <-time.After(relayPollInterval):
			}
		}
	}
	return nil
}
