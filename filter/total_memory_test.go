package filter_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// withTotalMemory sets the memory limit of the whole process. A total of 64 MiB leaves 16 MiB for
// the sessions to share.
func withTotalMemory(size int64) fixtureOption {
	return func(f *fixture, c *filter.Config) {
		c.Limits.TotalMemory = size
		f.memoryCounters = append(f.memoryCounters, func() int64 {
			used, _ := f.filter.SharedMemory()
			return used
		})
	}
}

// endlessStreamAfterHeaders is endlessStream for a client that stalls on the fake clock.
func endlessStreamAfterHeaders(w http.ResponseWriter, req *http.Request) {
	flushHeadersFirst(w)
	endlessStream(w, req)
}

// startStalledDownloads starts downloads on one HTTP/2 connection whose client accepts no byte of
// their bodies.
func (s *sandbox) startStalledDownloads(host string, downloads int) *h2Conn {
	conn := s.connectH2(host, zeroWindow)
	for range downloads {
		conn.get("/")
	}
	time.Sleep(time.Second / 2)
	return conn
}

// sessionsCutForMemory returns the sorted IDs of the sessions that lost a connection to the total
// memory limit.
func (f *fixture) sessionsCutForMemory() (sessions []string) {
	for _, record := range f.allRecords() {
		if record.Reason == filter.Cut && strings.Contains(record.Detail, "limits.total_memory") {
			sessions = append(sessions, record.Session)
		}
	}
	slices.Sort(sessions)
	return slices.Compact(sessions)
}

func TestSixteenStalledSessionsFitInTotalMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withTotalMemory(512<<20))
		f.HTTPS("streams.test", endlessStreamAfterHeaders)
		f.HTTPS("calm.test", echoProtocol)
		for range 16 {
			f.newInspectingSandbox("streams.test").startStalledDownloads("streams.test", 16)
		}
		if used, _ := f.filter.SharedMemory(); used > 256<<20 || used < 100<<20 {
			t.Errorf("the sessions count as %d MiB", used>>20)
		}
		if records := f.allRecords(); len(records) != 256 || slices.ContainsFunc(records, func(r filter.Record) bool { return !r.Open }) {
			t.Errorf("want 256 downloads that are open, got %+v", records)
		}
		// HTTP/2 shows that the download got a wide window.
		f.newInspectingSandbox("calm.test").get("https://calm.test/").wantStatus(t, http.StatusOK, "HTTP/2")
	})
}

func TestNewSessionIsServedHoweverManyOthersStall(t *testing.T) {
	// With one download each, no session uses more memory than the new one needs.
	for _, downloads := range []int{1, 16} {
		t.Run(fmt.Sprint(downloads, " each"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory, withTotalMemory(64<<20))
				f.HTTPS("streams.test", endlessStreamAfterHeaders)
				f.HTTPS("calm.test", testnet.TextHandler("calm"))
				for range 10 + 80/downloads {
					f.newInspectingSandbox("streams.test").startStalledDownloads("streams.test", downloads)
					time.Sleep(2 * time.Second)
					if used, limit := f.filter.SharedMemory(); used > limit {
						t.Fatalf("sessions have %d bytes of %d", used, limit)
					}
					fresh := f.newInspectingSandbox("calm.test")
					fresh.upload("https://calm.test/", strings.NewReader("a call")).wantStatus(t, http.StatusOK, "calm")
				}
				if len(f.sessionsCutForMemory()) == 0 {
					t.Error("no record says that it was cut to make room")
				}
			})
		})
	}
}

func TestOnlySessionWithMostMemoryLosesConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withTotalMemory(64<<20))
		f.HTTP("example.com", endlessStream)
		f.HTTP("calm.test", testnet.TextHandler("calm"))
		open := func(s *sandbox) *http.Response {
			conn := s.dial().send(s.formatRequest("GET http://example.com/"))
			return assert.Must(http.ReadResponse(conn.reader, nil))(t)
		}
		modest := f.newSandbox("example.com")
		greedy := f.newSandbox("example.com")
		for range 10 {
			open(modest)
		}
		res := open(greedy)
		for res.StatusCode == http.StatusOK {
			res = open(greedy)
		}
		readResponse(res, nil).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "64 MiB", "limits.total_memory")
		if cut := f.sessionsCutForMemory(); len(cut) > 0 {
			t.Errorf("the greedy session had connections of %q cut", cut)
		}

		for range 20 {
			if res := open(modest); res.StatusCode != http.StatusOK {
				t.Fatalf("the modest session got %s", res.Status)
			}
		}
		if cut := f.sessionsCutForMemory(); !slices.Equal(cut, []string{greedy.Rules.ID()}) {
			t.Errorf("connections of %q were cut, want only the greedy session's", cut)
		}
	})
}

func TestStalledConnectionIsCutBeforeActiveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withTotalMemory(64<<20))
		f.HTTPS("streams.test", endlessStreamAfterHeaders)
		f.HTTPS("calm.test", testnet.TextHandler("calm"))
		s := f.newInspectingSandbox("streams.test")
		stalled := s.startStalledDownloads("streams.test", 30)
		live := s.connectH2("streams.test")
		for range 100 {
			live.get("/")
			synctest.Wait()
		}
		time.Sleep(2 * time.Second)
		f.newInspectingSandbox("calm.test").get("https://calm.test/").wantStatus(t, http.StatusOK)
		synctest.Wait()
		if !stalled.isClosedAfterDrain() {
			t.Error("the stalled connection is still open")
		}
		if used := f.filter.MemoryOf(s.Rules)(); used < 4<<20 {
			t.Errorf("the session has %d bytes left, so its live connection was cut too", used)
		}
	})
}

// A bufferingListener accepts connections that keep their unread bytes in this process, as those of
// a sandbox's relay do. Each sends the callback that it gets from the filter to reports.
type bufferingListener struct {
	net.Listener
	reports chan func(int64)
}

type bufferingConn struct {
	net.Conn
	reports chan func(int64)
}

func (l bufferingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return bufferingConn{conn, l.reports}, err
}

func (c bufferingConn) OnBufferGrowth(report func(int64)) { c.reports <- report }

func TestListenerBuffersCountAgainstTotalMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withTotalMemory(64<<20))
		f.HTTP("example.com", endlessStream)
		s := f.newSandbox("example.com")
		listener := bufferingListener{f.Listen(), make(chan func(int64), 1)}
		go func() {
			_ = f.filter.ServeSession(listener, filter.Proxy, func() (filter.Session, bool) { return s.Session, true })
		}()
		conn := assert.Must(f.DialListener(context.Background(), "tcp", listener.Addr().String()))(t)
		assert.Must(io.WriteString(conn, s.formatRequest("GET http://example.com/")))(t)
		grow := <-listener.reports
		synctest.Wait()

		before, _ := f.filter.SharedMemory()
		grow(10 << 20)
		if after, _ := f.filter.SharedMemory(); after-before != 10<<20 {
			t.Errorf("10 MiB count as %d bytes", after-before)
		}
		grow(10 << 20)
		synctest.Wait()
		if len(f.sessionsCutForMemory()) != 1 {
			t.Errorf("a connection whose buffer does not fit was not cut: %+v", f.allRecords())
		}
	})
}

func TestReconfigureChangesTotalMemory(t *testing.T) {
	f := newFixture(t, withTotalMemory(64<<20))
	f.config.Limits.TotalMemory = 1 << 30
	assert.NoError(t, f.filter.Reconfigure(f.config, nil))
	f.newSandbox().doRaw("GET http://sandstile.invalid/").wantStatus(t, http.StatusOK)
	if _, limit := f.filter.SharedMemory(); f.filter.TotalMemory() != 1<<30 || limit < 600<<20 || limit > 700<<20 {
		t.Errorf("the total is %d, of which sessions share %d", f.filter.TotalMemory(), limit)
	}
}
