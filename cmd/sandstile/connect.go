package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
)

const maxRefusalSize = 4 << 10

func newConnectCommand() *cobra.Command {
	var target allowlist.Target
	return &cobra.Command{
		Use:   "connect HOST PORT",
		Short: "Join stdin and stdout to a host through the proxy, as ssh's ProxyCommand",
		Long: `Open a tunnel through the proxy in HTTPS_PROXY, and join stdin and stdout to it.
It runs inside the sandbox, and needs neither the state folder nor the admin token.`,
		Example: `  ssh -o ProxyCommand='sandstile connect %h %p' git@example.com`,
		Args: func(_ *cobra.Command, args []string) (err error) {
			if len(args) != 2 {
				return errors.New("give a HOST and a PORT")
			}
			target, err = allowlist.ParseTarget(net.JoinHostPort(strings.Trim(args[0], "[]"), args[1]), 0)
			return err
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              action(func(cmd *cobra.Command, _ []string) error { return connect(cmd.Context(), target) }),
	}
}

func connect(ctx context.Context, target allowlist.Target) error {
	proxy, err := url.Parse(cmp.Or(os.Getenv("HTTPS_PROXY"), os.Getenv("https_proxy")))
	if err != nil || !slices.Contains([]string{"http", "socks5", "socks5h"}, proxy.Scheme) || proxy.Port() == "" { // one port speaks all
		return errors.New(`HTTPS_PROXY does not name the proxy: set it with eval "$(sandstile env)"`)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxy.Host)
	if err != nil {
		return fmt.Errorf("the proxy does not answer: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	tunnel, err := openTunnel(conn, proxy.User, target)
	if err != nil {
		return err
	}
	go func() { // ends with the process, since nothing can interrupt a read of stdin
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	if _, err := io.Copy(os.Stdout, tunnel); err != nil && ctx.Err() == nil {
		return fmt.Errorf("the connection to %s was cut", target)
	}
	return nil
}

// openTunnel returns what the host sends, or the proxy's refusal as an error.
func openTunnel(conn net.Conn, user *url.Userinfo, target allowlist.Target) (io.Reader, error) {
	password, _ := user.Password()
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target.String()}, Host: target.String(), Header: http.Header{
		"Proxy-Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))},
	}}
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	res, err := http.ReadResponse(reader, req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, errors.New("the proxy gave no HTTP answer")
	}
	if res.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(res.Body, maxRefusalSize))
		return nil, errors.New(cmp.Or(strings.TrimPrefix(strings.TrimSpace(string(text)), "Sandstile: "), res.Status))
	}
	return reader, nil
}
