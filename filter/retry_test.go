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
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// setDiskQuota gives the session that much disk space. All of it must be free again when the test
// ends.
func (s *sandbox) setDiskQuota(size int64) *quota.Quota {
	disk := quota.New(size)
	s.editSession(func(session *filter.Session) { session.Disk = disk })
	s.fixture.t.Cleanup(func() {
		assert.Eventually(s.fixture.t, "the disk to be released", func() bool { return disk.Used() == 0 })
	})
	return disk
}

func TestGracefulGoAwayLosesAndDuplicatesNoRequest(t *testing.T) {
	for _, perConn := range []uint32{100, 1} {
		for name, url := range map[string]string{"streamed": "https://example.com/", "spooled": messagesURL} {
			t.Run(fmt.Sprintf("%s, after %d", name, perConn), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := newFixture(t, inMemory)
					last := 2*perConn - 1 // A client uses the odd stream IDs.
					origin := &scriptedH2Origin{reply: messageStart + messageEnd, onHeaders: func(c *scriptedH2Conn, stream uint32) bool {
						if stream == last {
							// The delay simulates a GOAWAY that is in transit.
							time.AfterFunc(10*time.Millisecond, func() { c.goAway(last) })
						}
						return stream <= last
					}}
					s := f.newInspectingSandbox("example.com")
					usage := inject.Usage{}
					var headers []string
					if url == messagesURL {
						s = f.newCredentialSandbox(f.claude)
						usage = messageUsage
						headers = append(headers, "X-Api-Key: "+s.standIn())
					}
					s.setDiskQuota(1 << 30)
					f.serveScriptedH2(strings.Split(url, "/")[2], origin)

					sent := make([]string, max(40, 3*perConn))
					for i := range sent {
						sent[i] = fmt.Sprintf(`{"model":"m","system":"%03d%s"}`, i, strings.Repeat(rand.Text(), 2000))
					}
					var senders sync.WaitGroup
					for batch := range slices.Chunk(sent, len(sent)/20) {
						senders.Go(func() {
							for _, body := range batch {
								if res := s.upload(url, strings.NewReader(body), headers...); res.StatusCode != http.StatusOK {
									t.Errorf("got %d %q, %v", res.StatusCode, res.body, res.err)
								}
							}
						})
					}
					senders.Wait()

					attempts, bodies := origin.received()
					slices.Sort(bodies)
					if !slices.Equal(bodies, sent) || attempts == len(sent) {
						t.Errorf("of %d requests, the origin saw %d attempts and processed %d bodies, which may differ",
							len(sent), attempts, len(bodies))
					}
					for _, record := range f.wantRecords(repeatReason(allowed, len(sent))...) {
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

func TestOnlyUnprocessedRequestsAreRetried(t *testing.T) {
	for name, c := range map[string]struct {
		fault   func(*scriptedH2Conn, uint32)
		retried bool
	}{
		"refused": {func(c *scriptedH2Conn, stream uint32) { c.reset(stream, http2.ErrCodeRefusedStream) }, true},
		"beyond a GOAWAY": {func(c *scriptedH2Conn, _ uint32) {
			c.goAway(0)
			_ = c.Close()
		}, true},
		"within a GOAWAY": {func(c *scriptedH2Conn, stream uint32) {
			c.goAway(stream)
			_ = c.Close()
		}, false},
		"a protocol error":       {func(c *scriptedH2Conn, stream uint32) { c.reset(stream, http2.ErrCodeProtocol) }, false},
		"an internal error":      {func(c *scriptedH2Conn, stream uint32) { c.reset(stream, http2.ErrCodeInternal) }, false},
		"closed with no warning": {func(c *scriptedH2Conn, _ uint32) { _ = c.Close() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory)
				origin := f.serveScriptedH2("example.com", &scriptedH2Origin{onRequest: func(conn *scriptedH2Conn, stream uint32) {
					if conn.number == 1 && stream == 1 {
						c.fault(conn, stream)
					} else {
						conn.respond(stream, "")
					}
				}})
				s := f.newInspectingSandbox("example.com")
				s.setDiskQuota(1 << 30)
				body := strings.Repeat(rand.Text(), 200_000) // This is more than a spool keeps in memory.
				want := []string{body}
				res := s.upload("https://example.com/", io.MultiReader(strings.NewReader(body)))
				if c.retried {
					res.wantStatus(t, http.StatusOK)
					want = append(want, body)
				} else {
					res.wantRefusal(t, http.StatusBadGateway, filter.Cut)
				}
				if _, bodies := origin.received(); !slices.Equal(bodies, want) {
					t.Errorf("the origin got %d bodies, want %d that are the client's", len(bodies), len(want))
				}
			})
		})
	}
}

func TestPausedUploadIsRetriedAtOnceAndContinues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		origin := f.serveScriptedH2("example.com", &scriptedH2Origin{onHeaders: func(c *scriptedH2Conn, _ uint32) bool {
			if c.number < 3 {
				time.AfterFunc(time.Second, func() { c.goAway(0) })
			}
			return c.number == 3
		}})
		s := f.newInspectingSandbox("example.com")
		s.setDiskQuota(1 << 30)
		body, client := io.Pipe()
		done := make(chan response)
		go func() { done <- s.upload("https://example.com/", body) }()
		assert.Must(io.WriteString(client, "first,"))(t)
		time.Sleep(3 * time.Second)
		if attempts, _ := origin.received(); attempts != 3 {
			t.Errorf("the origin has seen %d attempts while the client pauses, want 3", attempts)
		}
		assert.Must(io.WriteString(client, "second,"))(t)
		synctest.Wait()
		assert.Must(io.WriteString(client, "third"))(t)
		assert.NoError(t, client.Close())
		(<-done).wantStatus(t, http.StatusOK)
		if _, bodies := origin.received(); !slices.Equal(bodies, []string{"first,second,third"}) {
			t.Errorf("the origin got %q", bodies)
		}
	})
}

func TestRetriesStopAndCostNoTokensIfOriginRefusesEveryStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		origin := f.serveScriptedH2(anthropicHost, &scriptedH2Origin{onHeaders: func(c *scriptedH2Conn, stream uint32) bool {
			c.reset(stream, http2.ErrCodeRefusedStream)
			return false
		}})
		s := f.newCredentialSandbox(f.claude)
		start := time.Now()
		s.upload(messagesURL, strings.NewReader(`{"model":"m","system":"a prompt"}`), "X-Api-Key: "+s.standIn()).
			wantRefusal(t, http.StatusBadGateway, filter.Cut)
		wantElapsedAtMost(t, "giving up", start, time.Second)
		attempts, _ := origin.received()
		record := f.wantRecords(filter.Cut)[0]
		if attempts != 8 || record.Usage != (inject.Usage{}) || s.Account.Usage() != (inject.Usage{}) {
			t.Errorf("after %d attempts the record has %+v, and the account %+v", attempts, record.Usage, s.Account.Usage())
		}
	})
}

func TestBodyTooLargeToCopyIsSentOnceWithoutRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		s := f.newInspectingSandbox("example.com")
		disk := s.setDiskQuota(1 << 20)
		diskUsed := make(chan int64, 3)
		origin := f.serveScriptedH2("example.com", &scriptedH2Origin{onRequest: func(c *scriptedH2Conn, stream uint32) {
			diskUsed <- disk.Used()
			if stream == 5 { // the third request
				c.reset(stream, http2.ErrCodeRefusedStream)
			} else {
				c.respond(stream, "")
			}
		}})
		small := strings.Repeat("x", 400<<10)
		large := strings.Repeat("x", 600<<10)
		s.upload("https://example.com/", strings.NewReader(small)).wantStatus(t, http.StatusOK)
		s.upload("https://example.com/", strings.NewReader(large)).wantStatus(t, http.StatusOK)
		s.upload("https://example.com/", strings.NewReader(large)).wantRefusal(t, http.StatusBadGateway, filter.Cut)
		if first, second := <-diskUsed, <-diskUsed; first != int64(len(small)) || second != 0 {
			t.Errorf("%d and %d bytes were kept, want the small body, and nothing of one that takes over half of the disk", first, second)
		}
		if _, bodies := origin.received(); !slices.Equal(bodies, []string{small, large, large}) {
			t.Errorf("the origin got %d bodies, want the three as they were sent", len(bodies))
		}
	})
}
