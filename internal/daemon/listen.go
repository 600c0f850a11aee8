package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"go.uber.org/zap"
)

// Limits of the admin and metrics listeners.
const (
	headTimeout  = 10 * time.Second
	idleTimeout  = 2 * time.Minute
	maxHeadSize  = 64 << 10
	closeTimeout = time.Second
)

type sockets struct {
	proxy, admin net.Listener
	metrics      net.Listener // nil if off
}

func (d *Daemon) listen(ctx context.Context) (err error) {
	c := d.options.Config
	if d.sockets.proxy, d.Proxy, err = d.bind(ctx, "listen", c.Listen); err != nil {
		return err
	}
	if d.sockets.admin, d.Admin, err = d.bind(ctx, "admin", c.Admin); err != nil {
		return err
	}
	if c.Metrics != "" {
		d.sockets.metrics, d.Metrics, err = d.bind(ctx, "metrics", c.Metrics)
	}
	return err
}

// bind listens on the address that the flag and the key named setting give.
func (d *Daemon) bind(ctx context.Context, setting, address string) (listener net.Listener, bound string, err error) {
	listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address)
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return nil, "", fmt.Errorf("cannot listen on %s (%w): choose another address with --%s", address, opErr.Err, setting)
	} else if err != nil {
		return nil, "", err
	}
	d.closers = append(d.closers, func() error {
		_ = listener.Close() // its server has, if it got one
		return nil
	})
	return listener, listener.Addr().String(), nil
}

func (d *Daemon) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeadSize,
		ErrorLog:          zap.NewStdLog(d.options.Logger),
	}
	d.closers = append(d.closers, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
	d.run(func() error { return server.Serve(listener) })
}

// reachable returns where this machine's programs reach a bound address.
func reachable(bound string) string {
	if address, err := netip.ParseAddrPort(bound); err == nil && address.Addr().IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", address.Port())
	}
	return bound
}
