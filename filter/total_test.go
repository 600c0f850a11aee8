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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// withTotalMemory of 64 MiB leaves sessions 16 MiB to share.
func withTotalMemory(size int64) func(*rig, *filter.Config) {
	return func(r *rig, c *filter.Config) {
		c.Limits.TotalMemory = size
		r.memories = append(r.memories, func() int64 {
			used, _ := r.filter.SharedMemory()
			return used
		})
	}
}

// streamsAfterItsHead lets ReverseProxy's timer for the head pass first. That would wait for a
// lock behind a write that is stalled, and a fake clock stands still while anyone does so.
func streamsAfterItsHead(w http.ResponseWriter, req *http.Request) {
	flush(w, "")
	time.Sleep(10 * time.Millisecond)
	streamsOn(w, req)
}

// stopReading starts h2 downloads, and takes nothing of them.
func (s *sandbox) stopReading(host string, downloads int) *h2Wire {
	h := s.connectH2(host, noWindow)
	for range downloads {
		h.get("/", true)
	}
	time.Sleep(time.Second / 2)
	return h
}

func (r *rig) cutForMemory() (sessions []string) {
	for _, record := range r.all() {
		if record.Reason == filter.Cut && strings.Contains(record.Detail, "limits.total_memory") {
			sessions = append(sessions, record.Session)
		}
	}
	slices.Sort(sessions)
	return slices.Compact(sessions)
}

func TestSixteenSessionsThatStopReadingStayWithinTheTotalAndLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withTotalMemory(512<<20))
		r.HTTPS("streams.test", streamsAfterItsHead)
		r.HTTPS("calm.test", func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Proto) })
		for range 16 {
			r.inspected("streams.test").stopReading("streams.test", 16)
		}
		if used, _ := r.filter.SharedMemory(); used > 256<<20 || used < 100<<20 {
			t.Errorf("they count as %d MiB", used>>20)
		}
		if records := r.all(); len(records) != 256 || slices.ContainsFunc(records, func(r filter.Record) bool { return !r.Open }) {
			t.Errorf("want 256 downloads that are open, got %+v", records)
		}
		r.inspected("calm.test").get("https://calm.test/").want(t, http.StatusOK, "HTTP/2") // so it got a wide window
	})
}

func TestANewcomerIsServedHoweverManyHaveStoppedReading(t *testing.T) {
	for _, downloads := range []int{1, 16} { // with one each, none has more than the newcomer needs
		t.Run(fmt.Sprint(downloads, " each"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, inMemory, withTotalMemory(64<<20))
				r.HTTPS("streams.test", streamsAfterItsHead)
				r.HTTPS("calm.test", testnet.Says("calm"))
				for range 10 + 80/downloads {
					r.inspected("streams.test").stopReading("streams.test", downloads)
					time.Sleep(2 * time.Second)
					if used, limit := r.filter.SharedMemory(); used > limit {
						t.Fatalf("sessions have %d bytes of %d", used, limit)
					}
					newcomer := r.inspected("calm.test")
					newcomer.upload("https://calm.test/", strings.NewReader("a call")).want(t, http.StatusOK, "calm")
				}
				if len(r.cutForMemory()) == 0 {
					t.Error("no record says that it was cut to make room")
				}
			})
		})
	}
}

func TestOnlyTheSessionThatHasMostMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withTotalMemory(64<<20))
		r.HTTP("example.com", streamsOn)
		r.HTTP("calm.test", testnet.Says("calm"))
		open := func(s *sandbox) *http.Response {
			return testnet.Must(http.ReadResponse(s.dial().send(s.head("GET http://example.com/")).reader, nil))(t)
		}
		modest, greedy := r.sandbox("example.com"), r.sandbox("example.com")
		for range 10 {
			open(modest)
		}
		res := open(greedy)
		for res.StatusCode == http.StatusOK {
			res = open(greedy)
		}
		read(res, nil).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "64 MiB", "limits.total_memory")
		if cut := r.cutForMemory(); len(cut) > 0 {
			t.Errorf("the greedy session had connections of %q cut", cut)
		}

		for range 20 {
			if res := open(modest); res.StatusCode != http.StatusOK {
				t.Fatalf("the modest session got %s", res.Status)
			}
		}
		if cut := r.cutForMemory(); !slices.Equal(cut, []string{greedy.Rules.ID()}) {
			t.Errorf("connections of %q were cut, want only the greedy session's", cut)
		}
	})
}

func TestAStalledConnectionIsCutBeforeALiveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withTotalMemory(64<<20))
		r.HTTPS("streams.test", streamsAfterItsHead)
		r.HTTPS("calm.test", testnet.Says("calm"))
		s := r.inspected("streams.test")
		stalled, live := s.stopReading("streams.test", 30), s.connectH2("streams.test")
		for range 100 {
			live.get("/", true)
			synctest.Wait()
		}
		time.Sleep(2 * time.Second)
		r.inspected("calm.test").get("https://calm.test/").want(t, http.StatusOK)
		if synctest.Wait(); !stalled.closed() {
			t.Error("the stalled connection is still open")
		}
		if used := r.filter.MemoryOf(s.Rules)(); used < 4<<20 {
			t.Errorf("the session has %d bytes left, so its live connection was cut too", used)
		}
	})
}

// A relayListener's connections say that their unread bytes wait in this process.
type relayListener struct {
	net.Listener
	reports chan func(int64)
}

type relayConn struct {
	net.Conn
	reports chan func(int64)
}

func (l relayListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return relayConn{conn, l.reports}, err
}

func (c relayConn) OnBufferGrowth(report func(int64)) { c.reports <- report }

func TestARelaysBuffersCountAgainstTheTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withTotalMemory(64<<20))
		r.HTTP("example.com", streamsOn)
		s, listener := r.sandbox("example.com"), relayListener{r.Listen(), make(chan func(int64), 1)}
		go func() {
			_ = r.filter.ServeSession(listener, filter.Proxy, func() (filter.Session, bool) { return s.Session, true })
		}()
		conn := testnet.Must(r.DialListener(context.Background(), "tcp", listener.Addr().String()))(t)
		testnet.Must(io.WriteString(conn, s.head("GET http://example.com/")))(t)
		grow := <-listener.reports
		synctest.Wait()

		before, _ := r.filter.SharedMemory()
		grow(10 << 20)
		if after, _ := r.filter.SharedMemory(); after-before != 10<<20 {
			t.Errorf("10 MiB count as %d bytes", after-before)
		}
		grow(10 << 20)
		if synctest.Wait(); len(r.cutForMemory()) != 1 {
			t.Errorf("a connection whose buffer does not fit was not cut: %+v", r.all())
		}
	})
}

func TestReconfigureChangesTheTotal(t *testing.T) {
	r := newRig(t, withTotalMemory(64<<20))
	r.config.Limits.TotalMemory = 1 << 30
	testnet.Check(t, r.filter.Reconfigure(r.config, nil))
	r.sandbox().ask("GET http://sandstile.invalid/").want(t, http.StatusOK)
	if _, limit := r.filter.SharedMemory(); r.filter.TotalMemory() != 1<<30 || limit < 600<<20 || limit > 700<<20 {
		t.Errorf("the total is %d, of which sessions share %d", r.filter.TotalMemory(), limit)
	}
}
