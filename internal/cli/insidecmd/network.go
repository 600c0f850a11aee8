package insidecmd

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/relay"
)

const serviceDialTimeout = 10 * time.Second

// relayOverStdio passes the sandbox's connections to the server over stdin and stdout. Its
// argument is the relay's configuration in JSON.
func relayOverStdio(ctx context.Context, env *command.Env, args []string) error {
	var config loopback.Config
	if err := json.Unmarshal([]byte(strings.Join(args, "")), &config); err != nil {
		return fmt.Errorf("reading the relay's configuration: %w", err)
	}
	return loopback.RunRelay(ctx, config, func(ctx context.Context, listeners map[filter.Protocol]net.Listener) error {
		return relay.Forward(ctx, newStdioConn(env), listeners)
	})
}

// A stdioConn is a connection over stdin and stdout. It can be closed during a read, which stdin itself cannot.
type stdioConn struct {
	io.ReadCloser
	io.Writer
}

// newStdioConn starts a goroutine that reads stdin, and that may last until the process exits.
func newStdioConn(env *command.Env) stdioConn {
	reader, writer := io.Pipe()
	go func() {
		_, err := io.Copy(writer, env.In)
		_ = writer.CloseWithError(err)
	}()
	return stdioConn{reader, env.Out}
}

// forwardPortsAndWait is the sandbox's main process. It forwards local ports to the sandbox's
// services, with one argument such as 5432=db:5432 for each.
func forwardPortsAndWait(ctx context.Context, _ *command.Env, mappings []string) error {
	for _, mapping := range mappings {
		if err := forwardPort(ctx, mapping); err != nil {
			return fmt.Errorf("publishing %s: %w", mapping, err)
		}
	}
	// The process does not even end on a signal, or an agent's pkill would end its own sandbox.
	select {}
}

func forwardPort(ctx context.Context, mapping string) error {
	portText, service, _ := strings.Cut(mapping, "=")
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return err
	}
	dialer := net.Dialer{Timeout: serviceDialTimeout}
	return relay.PublishPort(ctx, uint16(port), func() (*net.TCPConn, error) {
		conn, err := dialer.Dial("tcp", service)
		tcp, _ := conn.(*net.TCPConn)
		return tcp, err
	})
}
