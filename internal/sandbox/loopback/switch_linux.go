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
	// A frame is a virtio header, an Ethernet header and an IPv4 packet. The first carries the
	// checksumming and segmenting that the kernel has put off, so that nobody has to do them.
	virtioHeaderSize   = 10
	ethernetHeaderSize = 14
	maxFrameSize       = virtioHeaderSize + ethernetHeaderSize + math.MaxUint16

	captureBufferSize = 8 << 20
	relayStartTimeout = 30 * time.Second
)

// A packetSwitch passes whole IP packets between this namespace and the others. So TCP and UDP
// work on every port, a closed port refuses, and a server sees its client's own address.
// As on any network, a packet that cannot be passed on is dropped. A nil switch has nothing to do.
type packetSwitch struct {
	loopback *socket.Conn    // it reads the frames for other namespaces, and writes those for this one
	inboxes  []*net.UnixConn // there is one for each address of this namespace
	running  sync.WaitGroup
}

func inboxOf(addr netip.Addr) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: path.Join(SwitchFolder, addr.String())}
}

// openSwitch needs root. It makes the inboxes last, since they tell that a namespace is ready.
func openSwitch(c Config) (_ *packetSwitch, err error) {
	if len(c.others()) == 0 {
		return nil, nil
	}
	s := new(packetSwitch)
	if s.loopback, err = capture(c.others()); err != nil {
		return nil, err
	}
	defer unix.Umask(unix.Umask(0)) // the other relays write to the inboxes as ordinary users
	for _, addr := range c.own() {
		inbox, err := net.ListenUnixgram("unixgram", inboxOf(addr))
		if err != nil {
			s.close()
			return nil, err
		}
		s.inboxes = append(s.inboxes, inbox)
	}
	return s, nil
}

// capture returns a packet socket on the loopback interface that gets only what is sent to addrs.
func capture(addrs []netip.Addr) (*socket.Conn, error) {
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: ethernetHeaderSize + destinationOffset, Size: net.IPv4len}}
	for _, addr := range addrs {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: binary.BigEndian.Uint32(addr.AsSlice()), SkipFalse: 1}, bpf.RetConstant{Val: maxFrameSize})
	}
	assembled, err := bpf.Assemble(append(program, bpf.RetConstant{Val: 0}))
	if err != nil {
		return nil, err
	}
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0, "packet", nil)
	if err != nil {
		return nil, err
	}
	ipv4 := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	if err := errors.Join(conn.SetBPF(assembled), conn.SetsockoptInt(unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1), conn.SetReadBuffer(captureBufferSize),
		conn.Bind(&unix.SockaddrLinklayer{Protocol: ipv4, Ifindex: loopbackIndex})); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// start passes packets on until close. It tells failed when it no longer can.
func (s *packetSwitch) start(failed func(error)) {
	if s == nil {
		return
	}
	s.running.Go(func() { failed(s.send()) })
	for _, inbox := range s.inboxes {
		s.running.Go(func() { failed(s.receive(inbox)) })
	}
}

func (s *packetSwitch) send() error {
	outboxes := map[netip.Addr]*net.UnixConn{}
	for frame := make([]byte, maxFrameSize); ; {
		n, err := s.loopback.Read(frame)
		if errors.Is(err, unix.EINVAL) { // this kernel has no virtio header for that one packet
			continue
		} else if err != nil {
			return err
		}
		to := netip.AddrFrom4([4]byte(frame[virtioHeaderSize+ethernetHeaderSize+destinationOffset:]))
		if outboxes[to] == nil {
			outbox, err := net.DialUnix("unixgram", nil, inboxOf(to))
			if err != nil { // that relay has not started yet
				continue
			}
			defer outbox.Close()
			outboxes[to] = outbox
		}
		_, _ = outboxes[to].Write(frame[:n])
	}
}

func (s *packetSwitch) receive(inbox *net.UnixConn) error {
	for frame := make([]byte, maxFrameSize); ; {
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
	s.running.Wait()
}

// awaitRelays returns once every other namespace is set up, so that a service finds its address there.
func awaitRelays(ctx context.Context, c Config) error {
	ctx, cancel := context.WithTimeout(ctx, relayStartTimeout)
	defer cancel()
	for _, host := range c.Hosts {
		for host.Addr != c.Self {
			if _, err := os.Stat(inboxOf(host.Addr).Name); err == nil {
				break
			}
			select {
			case <-ctx.Done():
				return fmt.Errorf("the relay of the service %s has not started", host.Names[0])
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
	return nil
}
