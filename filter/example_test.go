package filter_test

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
)

// oneSession is a [filter.Sessions] with a single session.
type oneSession struct {
	password string
	session  filter.Session
}

func (s oneSession) Identify(password string) (filter.Session, bool) {
	return s.session, subtle.ConstantTimeCompare([]byte(password), []byte(s.password)) == 1
}

// printer is a [filter.Recorder] that prints each request when it is over.
type printer struct{}

func (printer) Record(_ context.Context, r *filter.Record) error {
	if !r.Open {
		fmt.Println(r.Host, r.Outcome, r.Reason)
	}
	return nil
}

// This program embeds a filter with one session, and sends it three requests
// that it refuses. To give the session a credential, load one with package
// inject and put it in Config.Credentials and Session.Keys.
func Example() {
	var list allowlist.List
	list.Add(allowlist.Allow, must(allowlist.ParseRule("*.example.test")))
	list.Add(allowlist.Deny, must(allowlist.ParseRule("ads.example.test")))
	rules := list.Open(allowlist.SessionOptions{ID: "s_1"})
	sessions := oneSession{rand.Text(), filter.Session{Name: "agent", Rules: rules}}

	ctx := context.Background()
	proxy := must(filter.New(filter.Config{Sessions: sessions, Recorder: printer{}, CA: must(filter.NewCA())}))
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	go func() {
		if err := proxy.Serve(listener); err != nil {
			log.Print(err)
		}
	}()

	proxyURL := &url.URL{Scheme: "http", User: url.UserPassword("agent", sessions.password), Host: listener.Addr().String()}
	sandbox := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxyURL)}}
	for _, address := range []string{"http://ads.example.test/", "http://localhost:" + proxyURL.Port(), "http://new.test/"} {
		res := must(sandbox.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, address, nil))))
		_ = res.Body.Close()
	}
	fmt.Println("pending:", rules.Pending()[0].Rule)

	if err := proxy.Shutdown(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// ads.example.test blocked denied
	// localhost refused reserved_address
	// new.test blocked not_allowed
	// pending: new.test
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
