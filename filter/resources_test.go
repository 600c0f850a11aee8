package filter_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// None of these tests is parallel, since each measures the whole process.

// A heapGauge finds the most memory that is in use while bytes pass through it.
type heapGauge struct {
	mu     sync.Mutex
	passed int
	peak   uint64
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func (g *heapGauge) Write(p []byte) (int, error) {
	const interval = 16 << 20
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.passed += len(p); g.passed >= interval {
		g.passed, g.peak = 0, max(g.peak, liveHeap())
	}
	return len(p), nil
}

// digest reads to the end, and returns the length, the checksum and the error.
func digest(r io.Reader) string {
	sum := crc32.NewIEEE()
	n, err := io.Copy(sum, r)
	return fmt.Sprintf("%d %x %v", n, sum.Sum32(), err)
}

func TestLargeBodiesPassUnchangedInFlatMemory(t *testing.T) {
	const upSize, downSize, allowance = 65 << 20, 101 << 20, 24 << 20
	block := make([]byte, 1<<20+1) // of a size that no buffer has, so that a swap of two shows
	_, _ = rand.Read(block)
	data := func(size int64) io.Reader {
		blocks := make([]io.Reader, size>>20)
		for i := range blocks {
			blocks[i] = bytes.NewReader(block)
		}
		return io.LimitReader(io.MultiReader(blocks...), size)
	}
	wantUp, wantDown := digest(data(upSize)), digest(data(downSize))

	// Each carriage and each pair of protocols, though not in every combination.
	applies := func(w way) bool { return (w.h2Client != w.h2Origin) == (w.carriage == inspected) }
	onPaths(t, applies, func(t *testing.T, serve serveFunc) {
		var gauge heapGauge // at the senders, which run ahead of whatever hoards
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("X-Digest", digest(req.Body))
			_, _ = io.Copy(w, io.TeeReader(data(downSize), &gauge))
		})
		p.client.Timeout = 10 * testnet.Patience
		before := liveHeap()
		res := testnet.Must(p.client.Do(p.request(http.MethodPut, "/", io.TeeReader(data(upSize), &gauge))))(t)
		defer res.Body.Close()
		if up, down := res.Header.Get("X-Digest"), digest(res.Body); up != wantUp || down != wantDown {
			t.Errorf("up %s and down %s, want %s and %s", up, down, wantUp, wantDown)
		}
		gauge.mu.Lock()
		defer gauge.mu.Unlock()
		if gauge.peak > before+allowance {
			t.Errorf("the heap grew by %d MiB", (gauge.peak-before)>>20)
		}
	})
}

type usage struct {
	descriptors, goroutines int
}

func currentUsage(t *testing.T) usage {
	dir := testnet.Must(os.Open("/dev/fd"))(t)
	defer dir.Close()
	return usage{len(testnet.Must(dir.Readdirnames(0))(t)), runtime.NumGoroutine()}
}

func TestClientsThatCloseLeaveNothingBehind(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no /dev/fd")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or the collector closes what has leaked
	const clients = 200
	const pooled = 10 // room for the one connection that is kept to an h2 origin
	onPaths(t, func(w way) bool { return w.h2Client == w.h2Origin }, func(t *testing.T, serve serveFunc) {
		runtime.GC()
		arrived := make(chan struct{}, clients)
		p := serve(func(_ http.ResponseWriter, req *http.Request) {
			arrived <- struct{}{}
			<-req.Context().Done()
		})
		p.client.Timeout = 0
		before := currentUsage(t)

		ctx, hangUp := context.WithCancel(t.Context())
		var running sync.WaitGroup
		for range clients {
			running.Go(func() { read(p.client.Do(p.request(http.MethodGet, "/", nil).WithContext(ctx))) })
			testnet.Receive(t, "a request", arrived)
		}
		if busy := currentUsage(t); busy.descriptors < before.descriptors+clients || busy.goroutines < before.goroutines+clients {
			t.Errorf("the use went from %+v to only %+v, so it is not measured", before, busy)
		}
		hangUp()
		running.Wait()

		var after usage
		defer func() { t.Logf("the use was %+v before and %+v after", before, after) }()
		testnet.Eventually(t, "the use to fall back", func() bool {
			after = currentUsage(t)
			return after.descriptors <= before.descriptors+pooled && after.goroutines <= before.goroutines+pooled
		})
		p.rig.complete(clients)
	})
}
