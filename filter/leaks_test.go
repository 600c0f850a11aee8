package filter_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// No test in this file may be parallel, because each measures the whole process.

type resourceUsage struct {
	descriptors, goroutines int
}

func currentResourceUsage(t *testing.T) resourceUsage {
	dir := assert.Must(os.Open("/dev/fd"))(t)
	defer dir.Close()
	return resourceUsage{len(assert.Must(dir.Readdirnames(0))(t)), runtime.NumGoroutine()}
}

// wantNoLeak runs work several times. The process's descriptors and goroutines must then return to
// their earlier numbers while the filter is still running. The calling test must not be parallel.
func wantNoLeak(t *testing.T, work func()) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no /dev/fd")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // The garbage collector would close leaked sockets.
	const rounds, slack = 8, 3                       // One leak in each round exceeds the slack.
	before := currentResourceUsage(t)
	for range rounds {
		work()
	}
	assert.Eventually(t, "the descriptors and goroutines to be released", func() bool {
		after := currentResourceUsage(t)
		return after.descriptors <= before.descriptors+slack && after.goroutines <= before.goroutines+slack
	})
}

func TestDisconnectedClientsLeakNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no /dev/fd")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // The garbage collector would close leaked sockets.
	const clients = 200
	const pooled = 10 // The filter keeps one connection to an HTTP/2 origin.
	forVariants(t, func(v variant) bool { return v.h2Client == v.h2Origin }, func(t *testing.T, serve serveFunc) {
		runtime.GC()
		arrived := make(chan struct{}, clients)
		sc := serve(func(_ http.ResponseWriter, req *http.Request) {
			arrived <- struct{}{}
			<-req.Context().Done()
		})
		sc.client.Timeout = 0
		before := currentResourceUsage(t)

		ctx, disconnect := context.WithCancel(t.Context())
		var running sync.WaitGroup
		for range clients {
			running.Go(func() { readResponse(sc.client.Do(sc.newRequest(http.MethodGet, "/", nil).WithContext(ctx))) })
			assert.Receive(t, "a request", arrived)
		}
		if busy := currentResourceUsage(t); busy.descriptors < before.descriptors+clients || busy.goroutines < before.goroutines+clients {
			t.Errorf("resource usage went from %+v to only %+v, so it is not measured", before, busy)
		}
		disconnect()
		running.Wait()

		var after resourceUsage
		defer func() { t.Logf("resource usage was %+v before and %+v after", before, after) }()
		assert.Eventually(t, "the descriptors and goroutines to be released", func() bool {
			after = currentResourceUsage(t)
			return after.descriptors <= before.descriptors+pooled && after.goroutines <= before.goroutines+pooled
		})
		sc.fixture.waitForRecords(clients)
	})
}

// A heapSampler is a writer that measures the live heap at intervals, and keeps the peak.
type heapSampler struct {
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

func (s *heapSampler) Write(p []byte) (int, error) {
	const interval = 16 << 20
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passed += len(p)
	if s.passed >= interval {
		s.passed = 0
		s.peak = max(s.peak, liveHeap())
	}
	return len(p), nil
}

func TestLargeBodiesPassUnchangedInConstantMemory(t *testing.T) {
	const upSize, downSize, allowance = 65 << 20, 101 << 20, 24 << 20
	block := make([]byte, 1<<20+1) // No buffer has this size, so two swapped buffers would change the checksum.
	_, _ = rand.Read(block)
	data := func(size int64) io.Reader {
		blocks := make([]io.Reader, size>>20)
		for i := range blocks {
			blocks[i] = bytes.NewReader(block)
		}
		return io.LimitReader(io.MultiReader(blocks...), size)
	}
	wantUp := digest(data(upSize))
	wantDown := digest(data(downSize))

	// These variants cover each mode and each pair of HTTP versions, but not every combination.
	applies := func(v variant) bool { return (v.h2Client != v.h2Origin) == (v.mode == modeInspect) }
	forVariants(t, applies, func(t *testing.T, serve serveFunc) {
		var sampler heapSampler // The senders take the samples, because they run ahead of anything that buffers.
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("X-Digest", digest(req.Body))
			_, _ = io.Copy(w, io.TeeReader(data(downSize), &sampler))
		})
		sc.client.Timeout = 10 * assert.Timeout
		before := liveHeap()
		res := assert.Must(sc.client.Do(sc.newRequest(http.MethodPut, "/", io.TeeReader(data(upSize), &sampler))))(t)
		defer res.Body.Close()
		if up, down := res.Header.Get("X-Digest"), digest(res.Body); up != wantUp || down != wantDown {
			t.Errorf("up %s and down %s, want %s and %s", up, down, wantUp, wantDown)
		}
		sampler.mu.Lock()
		defer sampler.mu.Unlock()
		if sampler.peak > before+allowance {
			t.Errorf("the heap grew by %d MiB", (sampler.peak-before)>>20)
		}
	})
}
