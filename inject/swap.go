package inject

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// A Swap is the permission for one request to a credential's host. It edits the
// request on its way out, and all that comes back.
type Swap struct {
	target     allowlist.Target
	keys       Keyring     // the session's keys for target
	credential *Credential // nil on a route that passes without one
	value      *value      // the credential's, when the request was checked
	webSocket  bool
	route      modelRoute
}

// Credential returns the name of the credential that the request gets, or "".
func (s *Swap) Credential() string {
	if s.credential == nil {
		return ""
	}
	return s.credential.Name()
}

// Apply replaces the stand-in in out by the real value, and drops whatever else
// could authenticate it or choose who is billed. It is the only place where a real value
// is put on a request, and it points that request at the credential's own host, over TLS.
// The caller's transport must verify the host's certificate.
func (s *Swap) Apply(out *http.Request) {
	out.URL.Scheme, out.URL.Host = "https", s.target.String()
	out.Host = authorityOf(s.target)
	out.Trailer = nil
	s.keepNamedCookies(out.Header)
	for name := range out.Header {
		if _, ok := s.keys.authHeader(name); ok || isHeaderAmong(name, builtIn().BillingHeaders) {
			delete(out.Header, name)
		}
	}
	dropBillingProtocols(out.Header)
	if c := s.credential; c != nil {
		s.setProfileHeaders(out.Header)
		out.Header.Set(c.profile.Header, strings.Replace(c.profile.Format, placeholder, s.value.token.reveal(), 1))
		// Masking must be able to read what comes back.
		out.Header.Set("Accept-Encoding", "identity")
		out.Header.Del(webSocketExtensions)
	}
}

// dropBillingProtocols drops the subprotocols, like "openai-project.ID", that stand for a
// billing header in the handshake of a browser, which can set no header.
func dropBillingProtocols(header http.Header) {
	offered := strings.Split(strings.Join(header.Values(webSocketProtocol), ","), ",")
	kept := slices.DeleteFunc(slices.Clone(offered), func(protocol string) bool {
		name, _, _ := strings.Cut(strings.TrimSpace(protocol), ".")
		return isHeaderAmong(name, builtIn().BillingHeaders)
	})
	switch len(kept) {
	case len(offered):
	case 0:
		header.Del(webSocketProtocol)
	default:
		header.Set(webSocketProtocol, strings.TrimSpace(strings.Join(kept, ",")))
	}
}

// setProfileHeaders leaves the sandbox no say in them, even where they are empty.
func (s *Swap) setProfileHeaders(header http.Header) {
	for own := range s.value.header {
		maps.DeleteFunc(header, func(name string, _ []string) bool { return sameHeader(name, own) })
		if text := s.value.header.Get(own); text != "" {
			header.Set(own, text)
		}
	}
}

// MaskReply masks the real value in the headers of res, and arranges the same
// for its body, and for its trailers once the body is closed. It fails if the
// body is in a form that it cannot read; the reply must then be dropped.
//
// The body of a WebSocket's 101 stays its connection, with the frames from the
// origin masked. After a 401, the next request reads the source again.
func (s *Swap) MaskReply(res *http.Response) error {
	if s.credential != nil {
		s.credential.supply.answered(s.value, res.StatusCode)
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		return s.maskWebSocket(res)
	}
	if s.webSocket && res.StatusCode < http.StatusMultipleChoices {
		return errors.New("it answers a WebSocket's handshake like a plain GET, which is another route")
	}
	body := &maskedBody{Reader: res.Body, swap: s, res: res, closers: []io.Closer{res.Body}}
	if s.credential != nil {
		decoder, err := newDecoder(res)
		if err != nil {
			return err
		}
		body.Reader = s.value.mask.reader(decoder)
		body.closers = append(body.closers, decoder)
	}
	res.Body = body
	s.MaskHeader(res.Header)
	s.MaskHeader(res.Trailer)
	return nil
}

func (s *Swap) maskWebSocket(res *http.Response) error {
	conn, ok := res.Body.(io.ReadWriteCloser)
	switch {
	case !ok || !s.webSocket || s.credential == nil || !strings.EqualFold(strings.Join(res.Header["Upgrade"], ","), "websocket"):
		return errors.New("the reply switches to a protocol that was not asked for")
	case strings.Join(res.Header.Values(webSocketExtensions), "") != "":
		return errors.New("the WebSocket has an extension that was not offered")
	}
	res.Body = newMaskedSocket(conn, s.value.mask)
	s.MaskHeader(res.Header)
	return nil
}

// MaskHeader masks the real value in header and drops the cookies that the
// profile does not name. An informational (1xx) reply needs this call.
func (s *Swap) MaskHeader(header http.Header) {
	if kept := slices.DeleteFunc(header["Set-Cookie"], s.unnamedCookie); len(kept) > 0 {
		header["Set-Cookie"] = kept
	} else {
		delete(header, "Set-Cookie")
	}
	if s.credential != nil {
		s.value.mask.header(header)
	}
}

// MaskText masks the real value in text, such as an error that quotes the origin.
func (s *Swap) MaskText(text string) string {
	if s.credential == nil {
		return text
	}
	return s.value.mask.text(text)
}

func (s *Swap) keepNamedCookies(header http.Header) {
	var kept []string
	for _, line := range header["Cookie"] {
		for cookie := range strings.SplitSeq(line, ";") {
			// Some servers also split at a comma or a space, and would find a
			// second cookie there.
			if cookie = strings.TrimSpace(cookie); !s.unnamedCookie(cookie) && !strings.ContainsAny(cookie, ", \t") {
				kept = append(kept, cookie)
			}
		}
	}
	header.Del("Cookie")
	if len(kept) > 0 {
		header.Set("Cookie", strings.Join(kept, "; "))
	}
}

func (s *Swap) unnamedCookie(cookie string) bool {
	name, _, _ := strings.Cut(cookie, "=")
	return !slices.ContainsFunc(s.keys, func(key Key) bool {
		return slices.Contains(key.Credential.profile.Cookies, name)
	})
}

type maskedBody struct {
	io.Reader
	swap    *Swap
	res     *http.Response
	closers []io.Closer
}

func (b *maskedBody) Close() (err error) {
	for _, closer := range b.closers {
		err = errors.Join(err, closer.Close())
	}
	b.swap.MaskHeader(b.res.Trailer)
	return err
}
