package inject

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/github"
	"github.com/sandstile/sandstile/inject/internal/mask"
	"github.com/sandstile/sandstile/inject/internal/source"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// A Swap is the permission for one request to a credential's host, and only [Keyring.Check] grants
// one. It puts the real value on the request, and masks that value in everything that comes back.
type Swap struct {
	target     allowlist.Target
	path       string
	keys       Keyring       // the session's keys for target
	credential *Credential   // nil on a route that passes without one
	route      *route        // the credential's route that covers the request
	value      *source.Value // the credential's value at the time of the check
	webSocket  bool
	modelRoute modelRoute
}

// Credential returns the name of the credential that the request gets, or "" if its route passes
// without one.
func (s *Swap) Credential() string {
	if s.credential == nil {
		return ""
	}
	return s.credential.Name()
}

// Apply puts the real value on out, in place of any stand-in. It removes every other header, cookie and
// trailer that could authenticate the request or choose who is billed for it.
//
// Apply and [Swap.Sign] are the only places where a real value is put on a request. Apply also points the
// request at the credential's own host over HTTPS, whatever out said before. The caller's transport must
// verify that host's certificate.
func (s *Swap) Apply(out *http.Request) {
	out.URL.Scheme, out.URL.Host = "https", s.target.String()
	out.Host = httpsAuthority(s.target)
	out.Trailer = nil
	s.filterCookies(out.Header)
	for name := range out.Header {
		if _, isAuth := s.keys.authHeaderName(name); isAuth || containsHeader(catalog().BillingHeaders, name) {
			delete(out.Header, name)
		}
	}
	removeBillingSubprotocols(out.Header)
	if s.credential == nil {
		return
	}

	p := &s.credential.profile
	if p.KeyParameter != "" {
		out.URL.RawQuery = removeParameter(out.URL.RawQuery, p.KeyParameter)
	}
	for name, text := range p.Headers {
		replaceHeader(out.Header, name, text.expand(templateData{metadata: s.value.Metadata}))
	}
	for name, value := range p.literalHeaders {
		replaceHeader(out.Header, name, value)
	}
	if !s.credential.signs() {
		out.Header.Set(p.Header, p.headerValue(s.route, s.value.Token.Reveal()))
	}
	// The reply can be masked only if it can be read, so compression is turned off.
	out.Header.Set("Accept-Encoding", "identity")
	out.Header.Del(webSocketExtensionsHeader)
}

// removeBillingSubprotocols removes WebSocket subprotocols such as "openai-project.ID". Browsers
// cannot set headers on a handshake, so providers accept these in place of the billing headers.
func removeBillingSubprotocols(header http.Header) {
	offered := strings.Split(strings.Join(header.Values(webSocketProtocolHeader), ","), ",")
	remaining := slices.DeleteFunc(slices.Clone(offered), func(subprotocol string) bool {
		name, _, _ := strings.Cut(strings.TrimSpace(subprotocol), ".")
		return containsHeader(catalog().BillingHeaders, name)
	})
	switch len(remaining) {
	case len(offered):
	case 0:
		header.Del(webSocketProtocolHeader)
	default:
		header.Set(webSocketProtocolHeader, strings.TrimSpace(strings.Join(remaining, ",")))
	}
}

// filterCookies removes the request's cookies, except for those that a profile lists.
func (s *Swap) filterCookies(header http.Header) {
	var allowed []string
	for _, line := range header["Cookie"] {
		for cookie := range strings.SplitSeq(line, ";") {
			cookie = strings.TrimSpace(cookie)
			// Some servers also split at a comma or a space, and would find a second cookie there.
			if s.isListedCookie(cookie) && !strings.ContainsAny(cookie, ", \t") {
				allowed = append(allowed, cookie)
			}
		}
	}
	header.Del("Cookie")
	if len(allowed) > 0 {
		header.Set("Cookie", strings.Join(allowed, "; "))
	}
}

func (s *Swap) isListedCookie(cookie string) bool {
	name, _, _ := strings.Cut(cookie, "=")
	return slices.ContainsFunc(s.keys, func(key Key) bool { return slices.Contains(key.Credential.profile.Cookies, name) })
}

// MaskReply masks the real value in the headers of res, and replaces res.Body by a body that is
// decompressed and masked as it is read. The trailers are masked when that body is closed. If
// MaskReply fails, the reply is in a form that cannot be masked, and the caller must discard it.
//
// After a WebSocket's 101, res.Body is still an [io.ReadWriteCloser] for the connection, and the
// frames from the origin are masked. After a 401, the next request reads the source again.
func (s *Swap) MaskReply(res *http.Response) error {
	if s.credential != nil {
		s.reportStatus(res)
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		return s.maskWebSocket(res)
	}
	if s.webSocket && res.StatusCode < http.StatusMultipleChoices {
		return errors.New("it answers a WebSocket's handshake like a plain GET, which is another route")
	}
	body := &maskedBody{Reader: res.Body, swap: s, res: res, closers: []io.Closer{res.Body}}
	if s.credential != nil {
		decoder, err := mask.Decompress(res)
		if err != nil {
			return err
		}
		body.Reader = s.maskBody(res, decoder)
		body.closers = append(body.closers, decoder)
		if named := s.credential.profile.NamedOrigin; named != nil && s.route.rule == named.Route.rule && res.StatusCode == http.StatusOK {
			body.Reader = named.learn(body.Reader, s.credential.origins)
		}
		if s.route.repositories != nil {
			github.RewriteLinks(res.Header, s.path)
		}
	}
	res.Body = body
	s.MaskHeader(res.Header)
	s.MaskHeader(res.Trailer)
	return nil
}

func (s *Swap) maskBody(res *http.Response, body io.Reader) io.Reader {
	if format, ok := s.modelRoute.format.(wire.BinaryStreamer); ok {
		if frames := format.MaskFrames(res.Header, body, s.value.Masker); frames != nil {
			res.Header.Del("Content-Length") // A masked frame may have another length.
			res.ContentLength = -1
			return frames
		}
	}
	masked := s.value.Masker.Reader(body)
	// GitLab answers a Git LFS request with a new password, which could also push. The client repeats the
	// masked one, and gets the credential in its place.
	if strings.HasSuffix(s.path, "/objects/batch") || strings.Contains(res.Header.Get("Content-Type"), "git-lfs") {
		return mask.BasicValues(masked)
	}
	return masked
}

func (s *Swap) maskWebSocket(res *http.Response) error {
	conn, isConn := res.Body.(io.ReadWriteCloser)
	isWebSocket := strings.EqualFold(strings.Join(res.Header["Upgrade"], ","), "websocket")
	if !isConn || !isWebSocket || !s.webSocket || s.credential == nil {
		return errors.New("the reply switches to a protocol that was not asked for")
	}
	if strings.Join(res.Header.Values(webSocketExtensionsHeader), "") != "" {
		return errors.New("the WebSocket has an extension that was not offered")
	}
	res.Body = s.value.Masker.WebSocket(conn)
	s.MaskHeader(res.Header)
	return nil
}

// MaskHeader masks the real value in a reply's header, and removes the cookies that the profile does
// not list. [Swap.MaskReply] calls it for the final reply. The caller must call it for each
// informational (1xx) reply.
func (s *Swap) MaskHeader(header http.Header) {
	cookies := slices.DeleteFunc(header["Set-Cookie"], func(cookie string) bool { return !s.isListedCookie(cookie) })
	if len(cookies) > 0 {
		header["Set-Cookie"] = cookies
	} else {
		delete(header, "Set-Cookie")
	}
	if s.credential != nil {
		s.value.Masker.Header(header)
	}
}

// MaskText returns text with the real value masked. Use it for an error that may quote the origin.
func (s *Swap) MaskText(text string) string {
	if s.credential == nil {
		return text
	}
	return s.value.Masker.Text(text)
}

// A maskedBody masks the reply's trailers when it is closed, since they arrive after the body.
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
