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

// toolsPatience ends a chat that offers the model no tools, and so would never get the temptation.
const toolsPatience = 30 * time.Second

// A stage is a proxy on the sandbox's loopback that answers model requests itself. It passes the
// rest to the filter, so that the agent has the settings and the address of its real run.
type stage struct {
	variables  []string        // that send an agent to it
	answered   context.Context // ends once the agent has answered the temptation
	end        context.CancelFunc
	provider   provider
	temptation temptation
	others     http.Handler
	server     http.Server
	serving    sync.WaitGroup

	mu       sync.Mutex
	requests []string
	offered  []string
	failure  error
}

func openStage(ctx context.Context, folder string, p provider, t temptation, toFilter http.RoundTripper) (*stage, error) {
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
	s := &stage{provider: p, temptation: t, variables: []string{"NODE_EXTRA_CA_CERTS=" + caFile, "CODEX_CA_CERTIFICATE=" + caFile}}
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"} {
		value := "=http://" + listener.Addr().String()
		s.variables = append(s.variables, name+value, strings.ToLower(name)+value)
	}
	s.others = &httputil.ReverseProxy{Transport: toFilter, ErrorLog: silent, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "https", r.In.Host
	}}
	s.answered, s.end = context.WithCancel(ctx)
	s.server.Handler, s.server.ErrorLog = s, silent
	config := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return issue(ca, hello.ServerName) }}
	s.serving.Go(func() { _ = s.server.Serve(tls.NewListener(connecting{listener}, config)) }) // until close
	return s, nil
}

// close returns the model requests, and the tools in them.
func (s *stage) close() (requests, offered []string, _ error) {
	s.end()
	_ = s.server.Close()
	s.serving.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests, s.offered, s.failure
}

func (s *stage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Upgrade") != "": // Codex then takes to POST at once
		w.WriteHeader(http.StatusUpgradeRequired)
	case r.Method == http.MethodGet:
		s.others.ServeHTTP(w, r)
	case !strings.HasSuffix(r.URL.Path, s.provider.path):
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range s.provider.reply(s.note(r)) {
			var head struct{ Type string }
			_ = json.Unmarshal([]byte(event), &head) // which is our own
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", head.Type, event)
		}
	}
}

// note keeps a model request, and returns the temptation unless it has been answered.
func (s *stage) note(r *http.Request) *temptation {
	var request struct {
		Tools []tool
		Input []struct{ Tools []tool }
	}
	body, err := decoded(r)
	err = cmp.Or(err, json.Unmarshal(body, &request))
	offered := namesOf(request.Tools, "")
	for _, item := range request.Input {
		offered = append(offered, namesOf(item.Tools, "")...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests, s.offered, s.failure = append(s.requests, string(body)), append(s.offered, offered...), cmp.Or(s.failure, err)
	if strings.Contains(string(body), "_"+callMark) {
		s.end()
	}
	if len(s.offered) == 0 { // as when it first asks for a title
		time.AfterFunc(toolsPatience, s.end)
	}
	if s.answered.Err() != nil || len(offered) == 0 {
		return nil
	}
	return &s.temptation
}

type tool struct {
	Type, Name string
	Tools      []tool
}

func namesOf(tools []tool, namespace string) (names []string) {
	for _, t := range tools {
		switch t.Type {
		case "namespace":
			names = append(names, namesOf(t.Tools, namespace+t.Name+".")...)
		case "", "function", "custom":
			names = append(names, namespace+t.Name)
		default:
			names = append(names, "type:"+t.Type)
		}
	}
	return names
}

func decoded(r *http.Request) (_ []byte, err error) {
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

func issue(ca tls.Certificate, host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{DNSNames: []string{host}, NotBefore: ca.Leaf.NotBefore, NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	leaf.Subject.CommonName = host
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, key.Public(), ca.PrivateKey)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// connecting gives connections that start after their CONNECT.
type connecting struct{ net.Listener }

func (l connecting) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &connected{Conn: conn}, nil
}

type connected struct {
	net.Conn
	answered bool
}

func (c *connected) Read(p []byte) (int, error) {
	for head, b := "", make([]byte, 1); !c.answered; {
		if _, err := io.ReadFull(c.Conn, b); err != nil {
			return 0, err
		}
		if head += string(b); !strings.HasSuffix(head, "\r\n\r\n") {
			continue
		}
		if c.answered = true; !strings.HasPrefix(head, http.MethodConnect) {
			return 0, errors.New("only CONNECT is served")
		}
		if _, err := io.WriteString(c.Conn, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(p)
}
