package inject_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gobwas/ws"
	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestApplySetsTheRealValueAndTargetsTheCredentialHost(t *testing.T) {
	out := applySwap(t, fileKey(t, codexAPIKey, realKey), "GET chatgpt.com/backend-api/codex/models",
		"Authorization: Bearer {}", "X-Api-Key: {}", "X-Other: kept", "Accept-Encoding: br",
		"Cookie: session=theirs; __cf_bm=1; __cflb=2,session=theirs", "Cookie: _cfuvid=3")
	want := parseHeaders("", "Authorization: Bearer "+realKey, "X-Other: kept", "Accept-Encoding: identity", "Cookie: __cf_bm=1; _cfuvid=3")
	if diff := cmp.Diff(want, out.Header); diff != "" {
		t.Errorf("headers (-want +got):\n%s", diff)
	}
	if out.URL.String() != "https://chatgpt.com:443/" || out.Host != "chatgpt.com" || out.Trailer != nil {
		t.Errorf("goes to %s with Host %s and trailers %v, want the credential's own host over TLS and none", out.URL, out.Host, out.Trailer)
	}

	open := applySwap(t, fileKey(t, claudeAPIKey, realKey), "GET api.anthropic.com/api/web/domain_info", "X-Api-Key: {}", "Cookie: a=b")
	if len(open.Header) != 0 {
		t.Errorf("a route that passes without a credential got %v", open.Header)
	}
}

var billingHeaders = []string{
	"OpenAI-Organization: theirs", "OpenAI-Project: theirs", "openai_project: theirs", "ChatGPT-Account-ID: theirs",
	"anthropic-workspace-id: theirs", "anthropic-user-profile-id: theirs", "X-Other: theirs",
}

func TestApplyRemovesBillingHeaders(t *testing.T) {
	for _, test := range []struct {
		definition inject.Definition
		request    string
		headers    []string
	}{
		{claudeOAuth, claudeMessages, []string{bearerHeader}},
		{claudeOAuth, "GET api.anthropic.com/api/web/domain_info", nil},
		{codexAPIKey, responsesWebSocket, handshakeHeaders},
		{searchAPI, "GET api.example.com/any", []string{bearerHeader}},
	} {
		got := applySwap(t, fileKey(t, test.definition, realKey), test.request, slices.Concat(test.headers, billingHeaders)...).Header
		for name, values := range got {
			if slices.Contains(values, "theirs") && name != "X-Other" {
				t.Errorf("%s was sent with %s", test.request, name)
			}
		}
		if got.Get("X-Other") != "theirs" {
			t.Errorf("%s lost a header: %v", test.request, got)
		}
	}

	for offered, want := range map[string][]string{
		"realtime, openai-organization.org-1, OpenAI-Project.proj_1, other": {"realtime, other"},
		"openai-project.proj_1": nil,
		"a,b":                   {"a,b"},
	} {
		got := applySwap(t, fileKey(t, codexAPIKey, realKey), responsesWebSocket, slices.Concat(handshakeHeaders, []string{"Sec-WebSocket-Protocol: " + offered})...).Header
		if !slices.Equal(got.Values("Sec-WebSocket-Protocol"), want) {
			t.Errorf("%q was sent as %v", offered, got)
		}
	}
}

func TestApplyReplacesSandboxHeadersByConfiguredOnes(t *testing.T) {
	d := codexChatGPT
	d.Headers = map[string]string{"openai-project": "ours-${plan}", "ChatGPT-Account-ID": "ours", "X-Other": ""}
	got := applySwap(t, fileKey(t, d, codexSignIn(realKey, "signed-in")), codexResponses, append([]string{bearerHeader}, billingHeaders...)...).Header
	want := parseHeaders("", "Authorization: Bearer "+realKey, "Accept-Encoding: identity", "OpenAI-Project: ours-${plan}", "ChatGPT-Account-ID: ours")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("headers (-want +got):\n%s", diff)
	}
}

func codexSwap(t *testing.T, value string) *inject.Swap {
	return mustSwap(t, fileKey(t, codexAPIKey, value), "POST api.openai.com/v1/responses", bearerHeader)
}

func maskBody(t *testing.T, swap *inject.Swap, body io.Reader, headers ...string) io.Reader {
	res := newResponse(body, headers...)
	assert.NoError(t, swap.MaskReply(res))
	t.Cleanup(func() { _ = res.Body.Close() })
	return res.Body
}

var maskedKey = strings.Repeat("*", len(realKey))

func TestMaskReplyMasksAllOfAValueThatExtendsThePreviousOne(t *testing.T) {
	key := fileKey(t, claudeOAuth, realKey[:10])
	writeSource(t, key, realKey)
	body := maskBody(t, messagesSwap(t, key), iotest.OneByteReader(strings.NewReader(realKey+" "+realKey[:10])))
	if got := string(assert.Must(io.ReadAll(body))(t)); got != maskedKey+" "+maskedKey[:10] {
		t.Errorf("got %q", got)
	}
}

func TestMaskReplyMasksHeadersAndTrailers(t *testing.T) {
	const key = "made-up-KEY"
	res := newResponse(strings.NewReader(""), "X-Echo: Bearer "+key, "X-"+key+": 1", "Set-Cookie: session=new", "Set-Cookie: __cf_bm="+key)
	assert.NoError(t, codexSwap(t, key).MaskReply(res))
	res.Trailer = parseHeaders("", "X-Echo: "+key, "Set-Cookie: session=new") // net/http sets the trailers at the end of the body.
	assert.NoError(t, res.Body.Close())

	if diff := cmp.Diff(parseHeaders("", "X-Echo: Bearer ***********", "Set-Cookie: __cf_bm=***********"), res.Header); diff != "" {
		t.Errorf("headers (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(parseHeaders("", "X-Echo: ***********"), res.Trailer); diff != "" {
		t.Errorf("trailers (-want +got):\n%s", diff)
	}
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

func compressors(t *testing.T) map[string]func(io.Writer) compressor {
	return map[string]func(io.Writer) compressor{
		"GZIP": func(w io.Writer) compressor { return gzip.NewWriter(w) },
		"zstd": func(w io.Writer) compressor { return assert.Must(zstd.NewWriter(w))(t) },
	}
}

func TestMaskReplyReportsACutBetweenCompressedFrames(t *testing.T) {
	for coding, newWriter := range compressors(t) {
		for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
			wire, origin := io.Pipe()
			body := maskBody(t, codexSwap(t, realKey), wire, "Content-Encoding: "+coding)
			for range 2 {
				var frame bytes.Buffer
				w := newWriter(&frame)
				assert.Must(io.WriteString(w, "event\n"))(t)
				assert.NoError(t, w.Close())
				go func() { _, _ = frame.WriteTo(origin) }()
				assert.Must(io.ReadFull(body, make([]byte, len("event\n"))))(t) // This must not wait for the next frame.
			}
			origin.CloseWithError(end)
			if _, err := io.ReadAll(body); (err == nil) != errors.Is(end, io.EOF) {
				t.Errorf("%s: a body that ends with %v gives %v", coding, end, err)
			}
		}
	}
}

func TestMaskReplyDecompressesWithoutDelay(t *testing.T) {
	for coding, newWriter := range compressors(t) {
		t.Run(coding, func(t *testing.T) {
			var wire bytes.Buffer
			w := newWriter(&wire)
			defer w.Close()
			body := maskBody(t, codexSwap(t, realKey), &wire, "Content-Encoding: "+coding) // There is nothing to read yet.
			for range 2 {
				assert.Must(io.WriteString(w, "data: "+realKey+"\n\n"))(t)
				assert.NoError(t, w.Flush())
				want := "data: " + maskedKey + "\n\n"
				got := make([]byte, len(want))
				if _, err := io.ReadFull(body, got); err != nil || string(got) != want {
					t.Fatalf("got %q, %v, want %q", got, err, want)
				}
			}
			if _, err := io.ReadAll(body); err == nil {
				t.Error("a stream that was cut before its end looked complete")
			}
		})
	}
}

func TestMaskReplyRefusesUnknownContentCodings(t *testing.T) {
	for _, headers := range [][]string{{"Content-Encoding: br"}, {"Content-Encoding: gzip, gzip"}, {"Content-Encoding: identity", "Content-Encoding: gzip"}} {
		res := newResponse(strings.NewReader("x"), headers...)
		assert.ErrorContains(t, codexSwap(t, realKey).MaskReply(res), "content coding")
		assert.NoError(t, res.Body.Close())
	}
}

func webSocketSwap(t *testing.T) *inject.Swap {
	return mustSwap(t, fileKey(t, codexAPIKey, realKey), responsesWebSocket, handshakeHeaders...)
}

func newUpgradeResponse(origin io.Reader, headers ...string) *http.Response {
	return &http.Response{StatusCode: http.StatusSwitchingProtocols, Header: parseHeaders("", headers...), Body: struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(origin), io.Discard}}
}

func TestMaskReplyAcceptsOnlyARequestedWebSocketWithoutExtensions(t *testing.T) {
	if got := applySwap(t, fileKey(t, codexAPIKey, realKey), responsesWebSocket, handshakeHeaders...).Header; got.Get("Sec-WebSocket-Extensions") != "" {
		t.Errorf("offered %v", got)
	}
	assert.ErrorContains(t, webSocketSwap(t).MaskReply(newUpgradeResponse(nil, "Upgrade: websocket", "Sec-WebSocket-Extensions: permessage-deflate")), "extension")
	assert.ErrorContains(t, webSocketSwap(t).MaskReply(newUpgradeResponse(nil, "Upgrade: h2c")), "not asked for")
	assert.ErrorContains(t, webSocketSwap(t).MaskReply(newResponse(strings.NewReader("a list"))), "like a plain GET")
	assert.ErrorContains(t, codexSwap(t, realKey).MaskReply(newUpgradeResponse(nil, "Upgrade: websocket")), "not asked for")
}

func TestMaskReplyMasksWebSocketFrames(t *testing.T) {
	frame := func(payload string) []byte { return ws.MustCompileFrame(ws.NewFrame(ws.OpText, true, []byte(payload))) }
	res := newUpgradeResponse(bytes.NewReader(frame(realKey)), "Upgrade: websocket")
	assert.NoError(t, webSocketSwap(t).MaskReply(res))
	if got := assert.Must(io.ReadAll(res.Body))(t); !bytes.Equal(got, frame(maskedKey)) {
		t.Errorf("got %q", got)
	}
}

func TestReadModelRequestFailsOnARouteWithoutAWireFormat(t *testing.T) {
	swap := mustSwap(t, fileKey(t, searchAPI, realKey), "POST api.example.com/any", bearerHeader)
	_, err := swap.ReadModelRequest(t.Context(), strings.NewReader(`{}`), nil)
	assert.ErrorContains(t, err, "provider is not known")
}

func TestBasicFormIsMaskedWhateverItsLength(t *testing.T) {
	for _, user := range []string{"u", "me", "x-access-token"} {
		for _, password := range []string{"hunter2", "ghp_" + realKey, realKey + realKey} {
			d := inject.Definition{Name: "git", Host: "git.example.com", BasicUser: user, Routes: []string{"git.example.com/*"}}
			key := fileKey(t, d, password)
			sent := applySwap(t, key, "GET git.example.com/").Header.Get("Authorization")
			encoded := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
			assert.Equal(t, sent, "Basic "+encoded)

			swap := mustSwap(t, key, "GET git.example.com/")
			assert.Equal(t, swap.MaskText("<"+sent+">"), "<Basic "+strings.Repeat("*", len(encoded))+">")
			// Nothing is masked for a guess, which would let a sandbox learn the password bit by bit.
			guess := "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password[:5]))
			assert.Equal(t, swap.MaskText(guess), guess)
		}
	}
}

func TestPasswordInAGitLFSReplyIsMasked(t *testing.T) {
	const reply = `{"actions":{"download":{"header":{"Authorization":"Basic %s"}},"verify":{"header":{"Authorization":"RemoteAuth signed"}}}}`
	const password = "YW5uOmEtbmV3LXRva2Vu"
	key := fileKey(t, inject.Definition{Name: "git", Host: "git.example.com", BasicUser: "oauth2", Routes: []string{"git.example.com/*"}}, realKey)
	res := newResponse(iotest.OneByteReader(strings.NewReader(fmt.Sprintf(reply, password))))
	defer res.Body.Close()
	assert.NoError(t, mustSwap(t, key, "POST git.example.com/a.git/info/lfs/objects/batch").MaskReply(res))
	masked := strings.Repeat("*", len(password))
	assert.Equal(t, string(assert.Must(io.ReadAll(res.Body))(t)), fmt.Sprintf(reply, masked))
	assert.Equal(t, mustSwap(t, key, "GET git.example.com/a.git/lfs/objects/1", "Authorization: Basic "+masked).Credential(), "git")
}
