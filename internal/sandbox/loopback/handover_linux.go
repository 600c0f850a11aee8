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

const handoverTimeout = 10 * time.Second

// socketAddr returns the Unix socket for a protocol, which is named after the protocol's port.
func (h HandoverFolder) socketAddr(protocol filter.Protocol) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(string(h), strconv.Itoa(int(FilterPorts[protocol]))+".sock")}
}

// Forward hands the connections of listeners over to the sidecar, until ctx ends. It runs in the
// relay, as a [ForwardFunc]. While no sidecar listens, it resets each connection.
func (h HandoverFolder) Forward(ctx context.Context, listeners map[filter.Protocol]net.Listener) error {
	var acceptLoops sync.WaitGroup
	defer acceptLoops.Wait()
	for protocol, listener := range listeners {
		defer listener.Close()
		acceptLoops.Go(func() { handOverConnections(listener, h.socketAddr(protocol)) })
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// handOverConnections sends each accepted connection to the sidecar, until listener is closed.
func handOverConnections(listener net.Listener, sidecar *net.UnixAddr) {
	AcceptEach(listener, func(accepted net.Conn) {
		var request []byte
		if socks, ok := accepted.(*socksConn); ok {
			accepted, request = socks.tcpConn, socks.request
		}
		conn := accepted.(*net.TCPConn)
		if err := sendConn(conn, request, sidecar); err != nil {
			_ = conn.SetLinger(0)
		}
		_ = conn.Close()
	})
}

// sendConn sends a connection's descriptor to a Unix socket. The message is a zero byte, since it
// cannot be empty, and then the request of a socksConn, if there is one.
func sendConn(conn *net.TCPConn, request []byte, to *net.UnixAddr) error {
	sidecar, err := net.DialUnix(to.Net, nil, to)
	if err != nil {
		return err
	}
	defer sidecar.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	message := append([]byte{0}, request...)
	var errSend error
	err = raw.Control(func(fd uintptr) { _, _, errSend = sidecar.WriteMsgUnix(message, unix.UnixRights(int(fd)), nil) })
	return errors.Join(err, errSend)
}

// Listen returns the sidecar's listener for the connections of one protocol. It replaces a socket
// that an earlier sidecar has left.
func (h HandoverFolder) Listen(protocol filter.Protocol) (net.Listener, error) {
	addr := h.socketAddr(protocol)
	if info, err := os.Lstat(addr.Name); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(addr.Name) // If this fails, listening fails too.
	}
	listener, err := net.ListenUnix(addr.Net, addr)
	if err != nil {
		return nil, err
	}
	// Whoever can connect to the socket can use the session without a password.
	if err := os.Chmod(addr.Name, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return handoverListener{listener, net.TCPAddrFromAddrPort(FilterAddrPort(protocol))}, nil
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
		if err == nil { // Otherwise the connection is closed, which its client sees.
			return conn, nil
		}
	}
}

// receiveConn returns the connection that sendConn has sent.
func receiveConn(relay *net.UnixConn) (net.Conn, error) {
	_ = relay.SetDeadline(time.Now().Add(handoverTimeout))
	control := make([]byte, unix.CmsgLen(4)) // This has room for one descriptor. The kernel closes any others.
	message := make([]byte, 1+maxSOCKSRequestSize)
	n, size, _, _, err := relay.ReadMsgUnix(message, control)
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
	conn, err := net.FileConn(file)
	if client, ok := conn.(tcpConn); ok && n > 1 {
		return newSOCKSConn(client, message[1:n]), nil
	}
	return conn, err
}

var errNoConnection = errors.New("the relay has sent no connection")
