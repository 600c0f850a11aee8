package loopback

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/filter"
)

const (
	handoverTimeout = 10 * time.Second
	acceptPause     = 50 * time.Millisecond
)

func (h Handover) socket(protocol filter.Protocol) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(string(h), strconv.Itoa(int(Ports[protocol]))+".sock")}
}

// Carry is the relay's end, and a [Carrier]. While no sidecar listens, it resets each connection.
func (h Handover) Carry(ctx context.Context, listeners map[filter.Protocol]net.Listener) error {
	var carrying sync.WaitGroup
	defer carrying.Wait()
	for protocol, listener := range listeners {
		defer listener.Close()
		carrying.Go(func() {
			for {
				conn, err := listener.Accept()
				if errors.Is(err, net.ErrClosed) {
					return
				} else if err != nil { // the system is short of descriptors or memory
					time.Sleep(acceptPause)
					continue
				}
				if tcp := conn.(*net.TCPConn); sendConn(tcp, h.socket(protocol)) != nil {
					_ = tcp.SetLinger(0)
				}
				_ = conn.Close()
			}
		})
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func sendConn(conn *net.TCPConn, to *net.UnixAddr) error {
	sidecar, err := net.DialUnix(to.Net, nil, to)
	if err != nil {
		return err
	}
	defer sidecar.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var errSend error
	err = raw.Control(func(fd uintptr) { _, _, errSend = sidecar.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil) })
	return errors.Join(err, errSend)
}

// Listen is the sidecar's end. It replaces the socket that an earlier sidecar has left.
func (h Handover) Listen(protocol filter.Protocol) (net.Listener, error) {
	addr := h.socket(protocol)
	if info, err := os.Lstat(addr.Name); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(addr.Name) // if that fails, so does listening
	}
	listener, err := net.ListenUnix(addr.Net, addr)
	if err != nil {
		return nil, err
	}
	// Whoever can connect has the session, with no password.
	if err := os.Chmod(addr.Name, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return handoverListener{listener, net.TCPAddrFromAddrPort(Address(protocol))}, nil
}

// A handoverListener accepts the TCP connections that a relay sends. Its address is the one that the sandbox uses.
type handoverListener struct {
	*net.UnixListener
	addr net.Addr
}

func (l handoverListener) Addr() net.Addr { return l.addr }

func (l handoverListener) Accept() (net.Conn, error) {
	for {
		relay, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		conn, err := receiveConn(relay)
		_ = relay.Close()
		if err == nil { // a connection that got lost on the way is closed, which its client sees
			return conn, nil
		}
	}
}

func receiveConn(relay *net.UnixConn) (net.Conn, error) {
	_ = relay.SetDeadline(time.Now().Add(handoverTimeout))
	control := make([]byte, unix.CmsgLen(4)) // it has room for one descriptor, and the kernel closes any others
	_, size, _, _, err := relay.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return nil, errNoConnection
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 1 {
		return nil, errNoConnection
	}
	file := os.NewFile(uintptr(fds[0]), "connection")
	defer file.Close()
	return net.FileConn(file)
}

var errNoConnection = errors.New("the relay has sent no connection")
