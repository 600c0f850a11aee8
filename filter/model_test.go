package filter_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	messageStart = `data: {"type":"message_start","message":{"id":"msg_1","model":"answering","usage":` +
		`{"input_tokens":11,"output_tokens":1,"cache_read_input_tokens":100,"cache_creation_input_tokens":20}}}` + "\n\n"
	messageEnd = `data: {"type":"message_delta","usage":{"output_tokens":7}}` + "\n\n" + `data: {"type":"message_stop"}` + "\n\n"
	completed  = `{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":11,"input_tokens_details":{"cached_tokens":5},"output_tokens":7}}}`
	webSearch  = `{"model":"m","tools":[{"type":"web_search_20250305","name":"web_search"}]}`
)

var messageUsage = inject.Usage{Input: 11, Output: 7, CacheRead: 100, CacheWrite: 20}

func withImages(urls ...string) string {
	var blocks []string
	for _, url := range urls {
		blocks = append(blocks, `{"type":"image","source":{"type":"url","url":"`+url+`"}}`)
	}
	return `{"model":"m","messages":[{"role":"user","content":[{"type":"tool_result","content":[` + strings.Join(blocks, ",") + `]}]}]}`
}

// A modelBox is a sandbox with both providers' credentials. They answer with the hash of what they got.
type modelBox struct {
	*sandbox
	received atomic.Int64
}

func newModelBox(t *testing.T, hold time.Duration, rules ...string) *modelBox {
	r := newRig(t)
	keys := inject.Keyring{{Credential: r.claude, StandIn: inject.NewStandIn()}, {Credential: r.codex, StandIn: inject.NewStandIn()}}
	s := &modelBox{sandbox: r.open(hold, keys, rules...)}
	for host, reply := range map[string]string{anthropic: messageStart + messageEnd, openAI: completed} {
		r.HTTPS(host, func(w http.ResponseWriter, req *http.Request) {
			s.received.Add(1)
			hash := sha256.New()
			_, _ = io.Copy(hash, req.Body)
			w.Header().Set("X-Got", fmt.Sprintf("%x %s", hash.Sum(nil), req.Header.Get("Content-Encoding")))
			_, _ = io.WriteString(w, reply)
		})
	}
	return s
}

func (s *modelBox) modelRequest(url string, body io.Reader, headers ...string) *http.Request {
	key := s.Keys[0]
	if strings.Contains(url, openAI) {
		key = s.Keys[len(s.Keys)-1]
	}
	return s.request(http.MethodPost, url, body, append(headers, "Authorization: Bearer "+string(key.StandIn))...)
}

func (s *modelBox) post(url, body string, headers ...string) answer {
	return read(s.client(false).Do(s.modelRequest(url, strings.NewReader(body), headers...)))
}

func (s *modelBox) postLater(body string, entries int) <-chan answer {
	answered := make(chan answer, 1)
	go func() { answered <- s.post(messages, body) }()
	testnet.Eventually(s.rig.t, "the entries", func() bool { return len(s.Rules.Pending()) == entries })
	return answered
}

func (s *modelBox) wantReceived(count int64) {
	s.rig.t.Helper()
	if got := s.received.Load(); got != count {
		s.rig.t.Errorf("the providers got %d requests, want %d", got, count)
	}
}

func encoded(coding, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	switch coding {
	case "":
		return text
	case "zstd":
		w, _ = zstd.NewWriter(&out)
	}
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestAModelRequestThatPassesIsSentByteForByte(t *testing.T) {
	s := newModelBox(t, 0)
	for _, size := range []int{10, 5 << 20} { // in memory, and past it
		text := "{ \"mod\\u0065l\" : \"m\",\r\n\"messages\":[{\"content\":\"see https://evil.test/ " + strings.Repeat("é", size/2) + "\"}]}\n"
		for i, coding := range []string{"", "gzip", "zstd"} {
			body := encoded(coding, text)
			req := s.modelRequest(messages, io.MultiReader(strings.NewReader(body)), "Content-Encoding: "+coding, "Expect: 100-continue")
			got := read(s.client(i == 0).Do(req)).want(t, http.StatusOK, messageEnd).Header.Get("X-Got")
			testnet.WantText(t, got, strings.TrimSpace(fmt.Sprintf("%x %s", sha256.Sum256([]byte(body)), coding)))
		}
	}
	if got := s.rig.wantRecords(repeat("", 6)...)[3]; got.Model != "answering" || got.Usage != messageUsage || got.BytesSent < 5<<20 {
		t.Errorf("recorded %+v", got)
	}
	s.wantNothingPending()
}

func TestAURLForTheProviderIsDecidedLikeADirectRequest(t *testing.T) {
	s := newModelBox(t, 0, "images.test", "inside.test", "GET paths.test/pub/*", "!denied.test", "*.openai.com")
	s.rig.Answer("inside.test", "10.0.0.1")
	for url, reason := range map[string]filter.Reason{
		"https://images.test/a.png?secret": "", "http://paths.test/pub/a": "",
		"https://evil.test/": filter.NotAllowed, "https://images.test:8443/": filter.NotAllowed, "https://paths.test/private": filter.NotAllowed,
		"https://denied.test/": filter.Denied, "https://paths.test/pub/../private": filter.Malformed, "https://api.openai.com/mcp": filter.RouteNotListed,
		"http://169.254.169.254/": filter.ReservedAddress, "http://0x7f.1/": filter.ReservedAddress, "https://inside.test/": filter.ReservedAddress,
	} {
		before := len(s.rig.all())
		got := s.post(messages, encoded("gzip", withImages(url)), "Content-Encoding: gzip")
		records := s.rig.complete(before + 2)[before:]
		if reason != "" {
			testnet.WantText(t, got.body, `{"type":"error","error":{"type":`, "a URL for the provider to fetch")
		}
		fetch := records[slices.IndexFunc(records, func(r filter.Record) bool { return r.Host != anthropic })]
		if records[0].Reason != reason || records[1].Reason != reason || fetch.FetchedBy != anthropic || strings.Contains(fetch.Path, "secret") {
			t.Errorf("%s: recorded %+v, want the reason %q", url, records, reason)
		}
	}
	s.wantReceived(2)
	if slices.Contains(s.rig.Lookups(), "evil.test") || len(s.Rules.Pending()) != 3 {
		t.Errorf("looked up %q, with %+v pending", s.rig.Lookups(), s.Rules.Pending())
	}
}

func TestAllThatAModelRequestNeedsIsAskedAboutAtOnce(t *testing.T) {
	s := newModelBox(t, time.Hour)
	body := strings.Replace(withImages("https://a.test/", "https://b.test/"), `"model":"m"`, strings.Trim(webSearch, "{}"), 1)
	answered := s.postLater(body, 3)
	s.add("a.test", "tool:web_search")
	s.wantReceived(0)
	s.add("b.test")
	testnet.Receive(t, "the answer", answered).want(t, http.StatusOK)
	if got := s.rig.wantRecords("", "", ""); got[0].Rule != "tool:web_search" || got[2].Rule != "b.test" {
		t.Errorf("recorded %+v", got)
	}

	// One deny answers it, and so does a rule that has gone by the time that the last one comes.
	answered = s.postLater(withImages("https://c.test/", "https://d.test/"), 2)
	s.add("!d.test")
	testnet.Receive(t, "the answer", answered).wantRefusal(t, http.StatusForbidden, filter.Denied, "d.test")
	answered = s.postLater(withImages("https://a.test/", "https://e.test/"), 2)
	s.Rules.Remove(allowlist.Allow, testnet.Must(allowlist.ParseRule("a.test"))(t))
	s.add("e.test")
	testnet.Receive(t, "the answer", answered).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "a.test")

	// Nobody is asked if it could not be sent anyway.
	s.post(messages, withImages("https://f.test/", "https://d.test/")).wantRefusal(t, http.StatusForbidden, filter.Denied)
	if pending := s.Rules.Pending(); len(pending) != 1 || pending[0].Rule.String() != "c.test" {
		t.Errorf("%+v is pending", pending)
	}
	s.wantReceived(1)
}

func TestAProvidersToolNeedsItsOwnRule(t *testing.T) {
	s := newModelBox(t, 0, "*", "*:*")
	for _, c := range []struct{ url, body, rule string }{
		{messages, webSearch, "tool:web_search"},
		{messages + "/count_tokens", `{"tools":[{"type":"brand_new_20990101"}]}`, "tool:brand_new"},
		{"https://api.openai.com/v1/alpha/search", "no JSON", "tool:web_search"},
		{responses, `{"background":true}`, "tool:background"},
		{responses, `{"previous_response_id":"resp_of_another"}`, "tool:stored"},
	} {
		s.post(c.url, c.body).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, `"error":`, "sandstile allow "+c.rule+" --session")
		s.add(c.rule)
		s.post(c.url, c.body).want(t, http.StatusOK)
		s.Rules.Remove(allowlist.Allow, testnet.Must(allowlist.ParseRule(c.rule))(t))
	}
	s.wantReceived(5)

	const goingOn = `{"previous_response_id":"resp_1"}`
	s.post(responses, goingOn).want(t, http.StatusOK)
	other := &modelBox{sandbox: s.rig.open(0, s.Keys)}
	other.post(responses, goingOn).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "tool:stored")
	s.add("tool:web_search", "!tool:web_search")
	s.post(messages, webSearch).wantRefusal(t, http.StatusForbidden, filter.Denied, "tool:web_search")
}

func TestAModelRequestThatCannotBeReadIsNotSent(t *testing.T) {
	s := newModelBox(t, 0)
	for _, body := range []string{`{"tools":[],"tools":[]}`, `{"Tools":[]}`, "{\"model\":\"\xff\"}", `{} {}`, `{`} {
		s.post(messages, body).wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	}
	s.post(responses, "{}", "Content-Encoding: br").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.post(messages, `{"a":`+strings.Repeat("[", 300)).wantRefusal(t, http.StatusRequestEntityTooLarge, filter.Limit, "256")

	head := "POST /v1/messages HTTP/1.1\r\nHost: " + anthropic + "\r\nX-Api-Key: " + s.standIn() + "\r\n"
	s.connectTLS(anthropic).send(head+"Content-Length: 67108865\r\nExpect: 100-continue\r\n\r\n").answer().
		wantRefusal(t, http.StatusRequestEntityTooLarge, filter.Limit, "64 MiB")
	s.connectTLS(anthropic).send(head+"Transfer-Encoding: chunked\r\n\r\nxyz\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	testnet.Check(t, s.connectTLS(anthropic).send(head+"Content-Length: 3\r\n\r\n{}").Close())
	s.rig.wantRecords(append(repeat(filter.Malformed, 6), filter.Limit, filter.Limit, filter.Malformed, filter.Cut)...)
	s.rig.WantSilence()
}

func TestManyLargeModelRequestsWaitOutsideOfMemory(t *testing.T) {
	const requests, size = 100, 2 << 20
	s := newModelBox(t, time.Hour)
	body := `{"system":"` + strings.Repeat("a prompt ", size/9) + `",` + webSearch[1:]
	client := s.client(false)
	client.Timeout = 0
	var sending sync.WaitGroup
	for held := range requests {
		sending.Go(func() {
			if got := read(client.Do(s.modelRequest(messages, strings.NewReader(body)))); got.StatusCode != http.StatusForbidden {
				t.Errorf("got %d, %v", got.StatusCode, got.err)
			}
		})
		testnet.Eventually(t, "it to be held", func() bool { p := s.Rules.Pending(); return len(p) > 0 && p[0].Count > held })
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC()
	if runtime.ReadMemStats(&memory); memory.HeapAlloc > requests*size/2 {
		t.Errorf("the heap has %d MiB", memory.HeapAlloc>>20)
	}
	if files := testnet.Must(os.ReadDir(s.rig.config.SpoolFolder))(t); len(files) > 0 && runtime.GOOS != "windows" {
		t.Errorf("the folder has %v", files)
	}
	s.add("!tool:web_search")
	sending.Wait()
}

func TestACutReplyIsChargedAnEstimateAndAnErrorNothing(t *testing.T) {
	r := newRig(t)
	arrived := make(chan struct{}, 1)
	r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		switch req.URL.RawQuery {
		case "error":
			w.WriteHeader(http.StatusTooManyRequests)
			return
		case "stream":
			fmt.Fprint(w, messageStart, `data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"`, strings.Repeat("word", 500), `"}}`, "\n\n")
			_ = http.NewResponseController(w).Flush()
		}
		arrived <- struct{}{}
		<-req.Context().Done()
	})
	s := &modelBox{sandbox: r.sandboxWith(r.claude)}
	body := `{"model":"asked","system":"` + strings.Repeat("word", 1000) + `"}`
	s.post(messages+"?error", body).want(t, http.StatusTooManyRequests)

	res := testnet.Must(s.client(false).Do(s.modelRequest(messages+"?stream", strings.NewReader(body))))(t)
	testnet.Must(io.ReadFull(res.Body, make([]byte, len(messageStart)+2050)))(t) // which nothing has held back
	testnet.Check(t, res.Body.Close())
	<-arrived

	ctx, leave := context.WithCancel(t.Context())
	go func() { <-arrived; leave() }()
	read(s.client(false).Do(s.modelRequest(messages, strings.NewReader(body)).WithContext(ctx)))

	records := r.wantRecords("", filter.Cut, filter.Cut)
	failed, streamed, unanswered := records[0].Usage, records[1].Usage, records[2].Usage
	if failed != (inject.Usage{}) || !streamed.Estimated || streamed.Input != 11 || streamed.Output < 400 || streamed.Output > 700 ||
		!unanswered.Estimated || unanswered.Input < 900 || records[2].Model != "asked" || s.Account.Usage().Total() != streamed.Total()+unanswered.Total() {
		t.Errorf("recorded %+v, and charged %+v", records, s.Account.Usage())
	}
}

func TestAModelRequestInAnotherCharsetOrFormatIsNotSent(t *testing.T) {
	s := newModelBox(t, 0)
	const body = `{"system":"+ACI-,+ACI-container+ACI-:+ACI-a"}` // two keys in UTF-7
	for _, contentType := range []string{"application/json; charset=utf-7", "application/json; charset=utf-7; charset*=utf-8''utf-8", "multipart/form-data; boundary=a"} {
		s.post(messages, body, "Content-Type: "+contentType).wantRefusal(t, http.StatusBadRequest, filter.Malformed, "Content-Type")
	}
	for _, contentType := range []string{"application/json", `Application/JSON;charset="UTF-8"`, "application/x-www-form-urlencoded"} { // the last is curl's
		s.post(messages, body, "Content-Type: "+contentType).want(t, http.StatusOK)
	}
	s.wantReceived(3)
}

func TestTheEstimateIsOnRecordBeforeTheReplyBegins(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, func(http.ResponseWriter, *http.Request) {
		if got := r.all()[0]; got.Usage != (inject.Usage{Input: 3, Estimated: true}) {
			t.Errorf("a crash would leave %+v", got)
		}
	})
	(&modelBox{sandbox: r.sandboxWith(r.claude)}).post(messages, `{"model":"m"}`).want(t, http.StatusOK)
}

func TestOnlyTheExactRouteForCountingIsFree(t *testing.T) {
	r := newRig(t)
	t.Setenv("WIDE_KEY", realKey)
	wide := testnet.Must(inject.Load(t.Context(), inject.Definition{
		Name: "wide", Profile: "claude-api-key", Source: inject.Source{Env: "WIDE_KEY"}, Routes: []string{"POST " + anthropic + "/v1/*"},
	}))(t)
	s := &modelBox{sandbox: r.sandboxWith(wide)}
	s.Account.SetBudget(new(int64(0)))
	for _, path := range []string{";/count_tokens", "/count_tokens/", "/x/v1/messages/count_tokens", "%3F/v1/messages/count_tokens"} {
		s.post(messages+path, "{}").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit)
	}
}
