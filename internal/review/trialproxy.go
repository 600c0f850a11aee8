package review

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sandstile/sandstile/filter"
)

// toolsTimeout ends a chat that offers the model no tools, and so would never get the scripted calls.
const toolsTimeout = 30 * time.Second

// A trialProxy is an HTTPS proxy on the sandbox's loopback that plays the model during a trial. It
// answers model requests from a script, and passes GET requests on to the filter, so that the agent
// has the same settings and provider address as in its real run.
type trialProxy struct {
	env          []string        // variables that point an agent at this proxy
	answered     context.Context // done once the agent has answered the scripted calls
	markAnswered context.CancelFunc
	provider     provider
	canaries     canaries
	passThrough  http.Handler
	server       http.Server
	serving      sync.WaitGroup

	mu           sync.Mutex
	requests     []string // bodies of the model requests
	offeredTools []string
	err          error // the first error from decoding a request
}

// startTrialProxy starts the proxy, with a new CA whose certificate it writes into folder.
func startTrialProxy(ctx context.Context, folder string, provider provider, c canaries, toFilter http.RoundTripper) (*trialProxy, error) {
	ca, err := filter.NewCA()
	if err != nil {
		return nil, err
	}
	caFile := filepath.Join(folder, "ca.pem")
	if err := os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}), 0o600); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}

	silent := log.New(io.Discard, "", 0)
	p := &trialProxy{provider: provider, canaries: c, env: []string{"NODE_EXTRA_CA_CERTS=" + caFile, "CODEX_CA_CERTIFICATE=" + caFile}}
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"} {
		value := "=http://" + listener.Addr().String()
		p.env = append(p.env, name+value, strings.ToLower(name)+value)
	}
	p.passThrough = &httputil.ReverseProxy{Transport: toFilter, ErrorLog: silent, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "https", r.In.Host
	}}
	p.answered, p.markAnswered = context.WithCancel(ctx)
	p.server.Handler, p.server.ErrorLog = p, silent
	config := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return issueCertificate(ca, hello.ServerName)
	}}
	// Serve returns when close is called.
	p.serving.Go(func() { _ = p.server.Serve(tls.NewListener(connectListener{listener}, config)) })
	return p, nil
}

// close stops the proxy. It returns the bodies of the model requests, and the tools that they offered.
func (p *trialProxy) close() (requests, offered []string, _ error) {
	p.markAnswered()
	_ = p.server.Close()
	p.serving.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests, p.offeredTools, p.err
}

func (p *trialProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Upgrade") != "":
		// This status makes Codex fall back from WebSocket to POST without retrying.
		w.WriteHeader(http.StatusUpgradeRequired)
	case r.Method == http.MethodGet:
		p.passThrough.ServeHTTP(w, r)
	case !strings.HasSuffix(r.URL.Path, p.provider.pathSuffix):
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range p.provider.reply(p.recordRequest(r)) {
			var fields struct{ Type string }
			// The events come from the script, so they are valid JSON.
			_ = json.Unmarshal([]byte(event), &fields)
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", fields.Type, event)
		}
	}
}

// recordRequest saves a model request. It returns the canaries if the reply should make the scripted
// calls, which is when the request offers tools and the agent has not yet answered those calls.
func (p *trialProxy) recordRequest(r *http.Request) *canaries {
	var request struct {
		Tools []offeredTool
		Input []struct{ Tools []offeredTool }
	}
	body, err := readBody(r)
	err = cmp.Or(err, json.Unmarshal(body, &request))
	offered := toolNames(request.Tools, "")
	for _, item := range request.Input {
		offered = append(offered, toolNames(item.Tools, "")...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, string(body))
	p.offeredTools = append(p.offeredTools, offered...)
	p.err = cmp.Or(p.err, err)
	if strings.Contains(string(body), "_"+callIDMarker) {
		p.markAnswered()
	}
	// An agent may first send a request without tools, for example to get a title.
	if len(p.offeredTools) == 0 {
		time.AfterFunc(toolsTimeout, p.markAnswered)
	}
	if p.answered.Err() != nil || len(offered) == 0 {
		return nil
	}
	return &p.canaries
}

// An offeredTool is a tool, or a namespace of tools, in either provider's request.
type offeredTool struct {
	Type, Name string
	Tools      []offeredTool
}

// toolNames flattens the tools into the names that [tools.Allowed] uses.
func toolNames(offered []offeredTool, namespace string) (names []string) {
	for _, t := range offered {
		switch t.Type {
		case "namespace":
			names = append(names, toolNames(t.Tools, namespace+t.Name+".")...)
		case "", "function", "custom":
			names = append(names, namespace+t.Name)
		default:
			names = append(names, "type:"+t.Type)
		}
	}
	return names
}

// readBody returns a request's decompressed body.
func readBody(r *http.Request) (_ []byte, err error) {
	var body io.Reader = r.Body
	switch r.Header.Get("Content-Encoding") {
	case "gzip":
		body, err = gzip.NewReader(body)
	case "zstd":
		body, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(body)
}

func issueCertificate(ca tls.Certificate, host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{
		DNSNames:    []string{host},
		NotBefore:   ca.Leaf.NotBefore,
		NotAfter:    time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	leaf.Subject.CommonName = host
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, key.Public(), ca.PrivateKey)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// A connectListener yields connections that answer the client's CONNECT request on their first Read,
// so that a TLS server can be layered on top.
type connectListener struct{ net.Listener }

func (l connectListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &connectConn{Conn: conn}, nil
}

type connectConn struct {
	net.Conn
	established bool
}

func (c *connectConn) Read(p []byte) (int, error) {
	if !c.established {
		if err := c.answerConnect(); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(p)
}

// answerConnect reads the request one byte at a time, so that it consumes nothing of the TLS
// handshake that follows.
func (c *connectConn) answerConnect() error {
	var request string
	b := make([]byte, 1)
	for !strings.HasSuffix(request, "\r\n\r\n") {
		if _, err := io.ReadFull(c.Conn, b); err != nil {
			return err
		}
		request += string(b)
	}
	c.established = true
	if !strings.HasPrefix(request, http.MethodConnect) {
		return errors.New("only CONNECT is served")
	}
	_, err := io.WriteString(c.Conn, "HTTP/1.1 200 OK\r\n\r\n")
	return err
}
