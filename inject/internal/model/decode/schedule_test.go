package decode_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/decode"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/openai"
	"github.com/sandstile/sandstile/internal/testutil/testenv"
)

// oversized returns prefix, followed by copies of unit until the total exceeds model.MaxSize.
func oversized(prefix, unit string) io.Reader {
	chunk := unit
	if len(unit) < 64<<10 {
		chunk = strings.Repeat(unit, 64<<10/len(unit))
	}
	parts := []io.Reader{strings.NewReader(prefix)}
	for range model.MaxSize/len(chunk) + 1 {
		parts = append(parts, strings.NewReader(chunk))
	}
	return io.MultiReader(parts...)
}

// acquireAll takes all free slots until the test ends, and returns their number.
func acquireAll(t *testing.T, slots *semaphore.Weighted) (n int) {
	for ; slots.TryAcquire(1); n++ {
		t.Cleanup(func() { slots.Release(1) })
	}
	return n
}

func TestOnlyLargeRequestsWaitForASlot(t *testing.T) {
	acquireAll(t, decode.CPUSlots)
	acquireAll(t, decode.LargeZstdSlots)
	for _, coding := range []string{"", "gzip", "zstd"} {
		small := modeltest.Compress(t, coding, strings.NewReader(modeltest.OpenAIConversation(1<<20)))
		if _, err := openai.Requests.Read(t.Context(), strings.NewReader(small), coding); err != nil {
			t.Errorf("%q, small: %v", coding, err)
		}

		large := modeltest.Compress(t, coding, strings.NewReader(webSearchAfter(strings.Repeat("a", 2*decode.Quantum))))
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if _, err := openai.Requests.Read(ctx, strings.NewReader(large), coding); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%q, large: got %v, want it to wait until its context ends", coding, err)
		}
		cancel()
	}
}

func TestZstdFramesWithoutContentCountTowardsTheSizeLimit(t *testing.T) {
	skippable := "\x50\x2a\x4d\x18\x00\x10\x00\x00" + strings.Repeat("a", 0x1000)
	if _, err := openai.Requests.Read(t.Context(), oversized("", skippable), "zstd"); !errors.Is(err, model.ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
}

func TestHostileRequestsAtOnce(t *testing.T) {
	if testing.Short() || testenv.RaceDetector {
		t.Skip("it reads several GiB")
	}
	// Each request makes the walker hold as much memory as it can, and then has one huge string.
	costlyPrefix := `{"input":[` + modeltest.Numbered(model.MaxFetches, `{"url":"https://a/%0129d"}`) + `],` +
		modeltest.Numbered(model.MaxKeys-model.MaxDepth-1, `"%d":0`) + `,"a":` + strings.Repeat(`{"a":`, model.MaxDepth-1) + `"`
	letters, keys := strings.Repeat("a", 64<<10), `{`+modeltest.Numbered(model.MaxKeys-1, `"%030d":0`)+`},`
	window := zstd.WithWindowSize(decode.MaxZstdWindow)
	compressed := func(coding string, src io.Reader) func() (io.Reader, string) {
		encoded := modeltest.Compress(t, coding, src, window)
		return func() (io.Reader, string) { return strings.NewReader(encoded), coding }
	}
	bodies := []func() (io.Reader, string){
		func() (io.Reader, string) { return oversized(costlyPrefix, letters), "" },
		compressed("gzip", oversized(costlyPrefix, letters)),
		compressed("zstd", oversized(costlyPrefix, letters)),
		compressed("zstd", oversized(costlyPrefix+randomLetters(2*decode.SmallZstdSize), letters)),
	}
	bodies = slices.Repeat(bodies, 24)
	for range 4 { // These requests take the longest.
		bodies = append(bodies, func() (io.Reader, string) { return oversized(`{"a":[`, keys), "" })
	}
	runtime.GC()

	var readers sync.WaitGroup
	for i, newBody := range bodies {
		readers.Go(func() {
			body, coding := newBody()
			if _, err := openai.Requests.Read(t.Context(), body, coding); !errors.Is(err, model.ErrTooLarge) || !strings.HasSuffix(err.Error(), "64 MiB") {
				t.Errorf("request %d: got %v, want it read up to MaxSize", i, err)
			}
		})
	}
	peak := peakHeap(readers.Wait)
	t.Logf("the heap reached %d MiB", peak>>20)
	if peak > 170<<20 {
		t.Error("want at most 170 MiB")
	}
	if free := acquireAll(t, decode.CPUSlots) + acquireAll(t, decode.SmallZstdSlots) + acquireAll(t, decode.LargeZstdSlots); free != 2+2+1 {
		t.Errorf("only %d slots were released", free)
	}
}

// peakHeap samples the heap, including garbage and stacks, until wait returns.
func peakHeap(wait func()) (peak uint64) {
	done := make(chan struct{})
	go func() {
		wait()
		close(done)
	}()
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for {
		metrics.Read(sample)
		peak = max(peak, sample[0].Value.Uint64()+sample[1].Value.Uint64())
		select {
		case <-done:
			return peak
		case <-time.After(time.Millisecond):
		}
	}
}

func BenchmarkBomb(b *testing.B) {
	for name, shape := range map[string][2]string{"string": {`{"a":"`, "a"}, "numbers": {`{"a":[`, "0,"}} {
		encoded := modeltest.Compress(b, "zstd", oversized(shape[0], shape[1]))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := openai.Requests.Read(b.Context(), strings.NewReader(encoded), "zstd"); !errors.Is(err, model.ErrTooLarge) {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkSmallAmongBombs reads 100 KiB while 100 clients send one decompression bomb after another.
func BenchmarkSmallAmongBombs(b *testing.B) {
	for _, coding := range []string{"identity", "zstd"} {
		bomb := modeltest.Compress(b, "zstd", oversized(`{"a":[`, "0,"))
		small := modeltest.Compress(b, coding, strings.NewReader(modeltest.OpenAIConversation(100<<10)))
		b.Run(coding, func(b *testing.B) {
			ctx, cancel := context.WithCancel(b.Context())
			var clients sync.WaitGroup
			defer clients.Wait()
			defer cancel()
			for range 100 {
				clients.Go(func() {
					for ctx.Err() == nil {
						_, _ = openai.Requests.Read(ctx, strings.NewReader(bomb), "zstd")
					}
				})
			}
			runtime.Gosched()
			for b.Loop() {
				if _, err := openai.Requests.Read(ctx, strings.NewReader(small), coding); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
