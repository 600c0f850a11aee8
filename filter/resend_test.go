package filter_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// withDisk gives the session that much disk, all of which must be free when the test ends.
func (s *sandbox) withDisk(size int64) *quota.Quota {
	disk := quota.New(size)
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	s.Disk = disk
	s.rig.sessions[s.password] = s.Session
	s.rig.t.Cleanup(func() {
		testnet.Eventually(s.rig.t, "the disk to be given back", func() bool { return disk.Used() == 0 })
	})
	return disk
}

func (s *sandbox) upload(url string, body io.Reader, headers ...string) answer {
	return read(s.client(false).Do(s.request(http.MethodPost, url, body, headers...)))
}

func TestNoRequestIsLostOrDoubledByAGracefulGoAway(t *testing.T) {
	for _, each := range []uint32{100, 1} {
		for name, url := range map[string]string{"streamed": "https://example.com/", "spooled": messages} {
			t.Run(fmt.Sprintf("%s, after %d", name, each), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, inMemory)
					last := 2*each - 1
					o := &framedOrigin{reply: messageStart + messageEnd, begin: func(c *framedConn, stream uint32) bool {
						if stream == last {
							time.AfterFunc(10*time.Millisecond, func() { c.goAway(last) }) // as if it were on its way
						}
						return stream <= last
					}}
					s, usage := r.inspected("example.com"), inject.Usage{}
					var headers []string
					if url == messages {
						s, usage = r.sandboxWith(r.claude), messageUsage
						headers = append(headers, "X-Api-Key: "+s.standIn())
					}
					s.withDisk(1 << 30)
					r.framed(strings.Split(url, "/")[2], o)

					sent := make([]string, max(40, 3*each))
					for i := range sent {
						sent[i] = fmt.Sprintf(`{"model":"m","system":"%03d%s"}`, i, strings.Repeat(rand.Text(), 2000))
					}
					var senders sync.WaitGroup
					for some := range slices.Chunk(sent, len(sent)/20) {
						senders.Go(func() {
							for _, body := range some {
								if a := s.upload(url, strings.NewReader(body), headers...); a.StatusCode != http.StatusOK {
									t.Errorf("got %d %q, %v", a.StatusCode, a.body, a.err)
								}
							}
						})
					}
					senders.Wait()

					heads, bodies := o.seen()
					if slices.Sort(bodies); !slices.Equal(bodies, sent) || heads == len(sent) {
						t.Errorf("of %d requests, the origin saw %d heads and processed %d bodies, which may differ", len(sent), heads, len(bodies))
					}
					for _, record := range r.wantRecords(repeat("", len(sent))...) {
						if record.BytesSent != int64(len(sent[0])) || record.Usage != usage {
							t.Fatalf("a record has %d bytes and %+v, want %d and %+v", record.BytesSent, record.Usage, len(sent[0]), usage)
						}
					}
					if got, want := s.Account.Usage().Input, usage.Input*int64(len(sent)); got != want {
						t.Errorf("the session was charged %d input tokens, want %d", got, want)
					}
				})
			})
		}
	}
}

func TestOnlyWhatWasNotProcessedIsSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(*framedConn, uint32)
		again bool
	}{
		"refused":                {func(c *framedConn, stream uint32) { c.reset(stream, http2.ErrCodeRefusedStream) }, true},
		"beyond a GOAWAY":        {func(c *framedConn, _ uint32) { c.goAway(0); _ = c.Close() }, true},
		"within a GOAWAY":        {func(c *framedConn, stream uint32) { c.goAway(stream); _ = c.Close() }, false},
		"a protocol error":       {func(c *framedConn, stream uint32) { c.reset(stream, http2.ErrCodeProtocol) }, false},
		"an internal error":      {func(c *framedConn, stream uint32) { c.reset(stream, http2.ErrCodeInternal) }, false},
		"closed with no warning": {func(c *framedConn, _ uint32) { _ = c.Close() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, inMemory)
				o := r.framed("example.com", &framedOrigin{end: func(conn *framedConn, stream uint32) {
					if conn.number == 1 && stream == 1 {
						c.fault(conn, stream)
					} else {
						conn.answer(stream, "")
					}
				}})
				s := r.inspected("example.com")
				s.withDisk(1 << 30)
				body := strings.Repeat(rand.Text(), 200_000) // more than a spool keeps in memory
				want := []string{body}
				if a := s.upload("https://example.com/", io.MultiReader(strings.NewReader(body))); c.again {
					a.want(t, http.StatusOK)
					want = append(want, body)
				} else {
					a.wantRefusal(t, http.StatusBadGateway, filter.Cut)
				}
				if _, bodies := o.seen(); !slices.Equal(bodies, want) {
					t.Errorf("the origin got %d bodies, want %d that are the client's", len(bodies), len(want))
				}
			})
		})
	}
}

func TestABodyThatPausesIsSentAgainAtOnceAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		o := r.framed("example.com", &framedOrigin{begin: func(c *framedConn, _ uint32) bool {
			if c.number < 3 {
				time.AfterFunc(time.Second, func() { c.goAway(0) })
			}
			return c.number == 3
		}})
		s := r.inspected("example.com")
		s.withDisk(1 << 30)
		body, client := io.Pipe()
		answered := make(chan answer)
		go func() { answered <- s.upload("https://example.com/", body) }()
		testnet.Must(io.WriteString(client, "first,"))(t)
		time.Sleep(3 * time.Second)
		if heads, _ := o.seen(); heads != 3 {
			t.Errorf("the origin has seen %d heads while the client pauses, want 3", heads)
		}
		testnet.Must(io.WriteString(client, "second,"))(t)
		synctest.Wait()
		testnet.Must(io.WriteString(client, "third"))(t)
		testnet.Check(t, client.Close())
		(<-answered).want(t, http.StatusOK)
		if _, bodies := o.seen(); !slices.Equal(bodies, []string{"first,second,third"}) {
			t.Errorf("the origin got %q", bodies)
		}
	})
}

func TestAnOriginThatRefusesEverythingIsGivenUpAndCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		o := r.framed(anthropic, &framedOrigin{begin: func(c *framedConn, stream uint32) bool {
			c.reset(stream, http2.ErrCodeRefusedStream)
			return false
		}})
		s, start := r.sandboxWith(r.claude), time.Now()
		s.upload(messages, strings.NewReader(`{"model":"m","system":"a prompt"}`), "X-Api-Key: "+s.standIn()).wantRefusal(t, http.StatusBadGateway, filter.Cut)
		wantElapsed(t, "giving up", start, time.Second)
		heads, _ := o.seen()
		if record := r.wantRecords(filter.Cut)[0]; heads != 8 || record.Usage != (inject.Usage{}) || s.Account.Usage() != (inject.Usage{}) {
			t.Errorf("after %d attempts the record has %+v, and the account %+v", heads, record.Usage, s.Account.Usage())
		}
	})
}

func TestABodyThatThereIsNoRoomToCopyIsStillSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		s := r.inspected("example.com")
		disk := s.withDisk(1 << 20)
		kept := make(chan int64, 3)
		o := r.framed("example.com", &framedOrigin{end: func(c *framedConn, stream uint32) {
			if kept <- disk.Used(); stream == 5 {
				c.reset(stream, http2.ErrCodeRefusedStream)
			} else {
				c.answer(stream, "")
			}
		}})
		small, large := strings.Repeat("x", 400<<10), strings.Repeat("x", 600<<10)
		s.upload("https://example.com/", strings.NewReader(small)).want(t, http.StatusOK)
		s.upload("https://example.com/", strings.NewReader(large)).want(t, http.StatusOK)
		s.upload("https://example.com/", strings.NewReader(large)).wantRefusal(t, http.StatusBadGateway, filter.Cut)
		if first, second := <-kept, <-kept; first != int64(len(small)) || second != 0 {
			t.Errorf("%d and %d bytes were kept, want the small body, and nothing of one that takes over half of the disk", first, second)
		}
		if _, bodies := o.seen(); !slices.Equal(bodies, []string{small, large, large}) {
			t.Errorf("the origin got %d bodies, want the three as they were sent", len(bodies))
		}
	})
}

func TestRequestsPastAnOriginsLimitOfStreamsGetAnotherConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.framed("example.com", &framedOrigin{
			settings: []http2.Setting{{ID: http2.SettingMaxConcurrentStreams, Val: 4}},
			end:      func(c *framedConn, stream uint32) { c.answerAfter(500*time.Millisecond, stream) },
		})
		s, start := r.inspected("example.com"), time.Now()
		var clients sync.WaitGroup
		for range 12 {
			clients.Go(func() { s.get("https://example.com/").want(t, http.StatusOK) })
		}
		clients.Wait()
		wantElapsed(t, "twelve requests at once", start, 500*time.Millisecond)
		if dials := len(r.Dials()); dials > 6 {
			t.Errorf("%d connections were made, want the requests to share them", dials)
		}
	})
}
