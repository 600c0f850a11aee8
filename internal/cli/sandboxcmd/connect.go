package sandboxcmd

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
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// maxRefusalSize is how many bytes of the proxy's refusal are shown.
const maxRefusalSize = 4 << 10

// NewConnectCommand returns the connect command.
func NewConnectCommand(env *command.Env) *cobra.Command {
	var target allowlist.Target
	return &cobra.Command{
		Use:   "connect HOST PORT",
		Short: "Connect stdin and stdout to a host through the proxy, as ssh's ProxyCommand",
		Long: `Open a tunnel through the proxy that HTTPS_PROXY names, and connect stdin and stdout
to it. The command runs inside the sandbox, and needs neither the state folder nor
the admin token.`,
		Example: `  ssh -o ProxyCommand='sandstile connect %h %p' git@example.com`,
		Args: func(_ *cobra.Command, args []string) (err error) {
			if len(args) != 2 {
				return errors.New("give a HOST and a PORT")
			}
			host, port := strings.Trim(args[0], "[]"), args[1]
			target, err = allowlist.ParseTarget(net.JoinHostPort(host, port), 0)
			return err
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              command.Action(func(ctx context.Context, _ []string) error { return connect(ctx, env, target) }),
	}
}

func connect(ctx context.Context, env *command.Env, target allowlist.Target) error {
	// The proxy speaks HTTP and SOCKS5 on the same port, so CONNECT works whichever of these the URL names.
	schemes := []string{"http", "socks5", "socks5h"}
	proxy, err := url.Parse(cmp.Or(env.Getenv("HTTPS_PROXY"), env.Getenv("https_proxy")))
	if err != nil || !slices.Contains(schemes, proxy.Scheme) || proxy.Port() == "" {
		return errors.New(`HTTPS_PROXY does not name the proxy: set it with eval "$(sandstile env)"`)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxy.Host)
	if err != nil {
		return fmt.Errorf("the proxy does not answer: %w", err)
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()

	fromHost, err := openTunnel(conn, proxy.User, target)
	if err != nil {
		return err
	}
	// Nothing can interrupt a read of stdin, so this goroutine may last until the process exits.
	go func() {
		_, _ = io.Copy(conn, env.In)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	if _, err := io.Copy(env.Out, fromHost); err != nil && ctx.Err() == nil {
		return fmt.Errorf("the connection to %s was cut", target)
	}
	return nil
}

// openTunnel sends a CONNECT request. It returns a reader of what the host sends, or the proxy's refusal as an error.
func openTunnel(conn net.Conn, user *url.Userinfo, target allowlist.Target) (io.Reader, error) {
	password, _ := user.Password()
	authorization := "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
	req := &http.Request{
		Method: http.MethodConnect,
		URL:    &url.URL{Opaque: target.String()},
		Host:   target.String(),
		Header: http.Header{"Proxy-Authorization": {authorization}},
	}
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	res, err := http.ReadResponse(reader, req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, errors.New("the proxy gave no HTTP answer")
	}
	if res.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(res.Body, maxRefusalSize))
		// The program's name is printed before every error, so the message need not repeat it.
		message := strings.TrimPrefix(strings.TrimSpace(string(body)), "Sandstile: ")
		return nil, errors.New(cmp.Or(message, res.Status))
	}
	return reader, nil
}
