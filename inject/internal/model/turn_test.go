package model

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

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// repeated returns head, and then unit until there is more than MaxSize.
func repeated(head, unit string) io.Reader {
	chunk := unit
	if len(unit) < 64<<10 {
		chunk = strings.Repeat(unit, 64<<10/len(unit))
	}
	parts := []io.Reader{strings.NewReader(head)}
	for range MaxSize/len(chunk) + 1 {
		parts = append(parts, strings.NewReader(chunk))
	}
	return io.MultiReader(parts...)
}

// occupy fills a lane until the test ends.
func occupy(t *testing.T, l lane) {
	for range cap(l) {
		l <- struct{}{}
		t.Cleanup(l.leave)
	}
}

func TestOnlyLargeRequestsQueue(t *testing.T) {
	occupy(t, turns)
	occupy(t, largeZstds)
	for _, coding := range []string{"", "gzip", "zstd"} {
		small := encode(t, coding, strings.NewReader(history(OpenAI, 1<<20)))
		if _, err := ReadRequest(t.Context(), OpenAI, strings.NewReader(small), coding); err != nil {
			t.Errorf("%q, small: %v", coding, err)
		}

		large := encode(t, coding, strings.NewReader(searchAfter(strings.Repeat("a", 2*stride))))
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if _, err := ReadRequest(ctx, OpenAI, strings.NewReader(large), coding); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%q, large: got %v, want it to wait until its context ends", coding, err)
		}
		cancel()
	}
}

func TestEndlessNothing(t *testing.T) {
	skippable := "\x50\x2a\x4d\x18\x00\x10\x00\x00" + strings.Repeat("a", 0x1000)
	if _, err := ReadRequest(t.Context(), OpenAI, repeated("", skippable), "zstd"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
}

func TestHostileRequestsAtOnce(t *testing.T) {
	if testing.Short() || testnet.RaceDetector {
		t.Skip("it reads several GiB")
	}
	// Each holds as much as it can, before its one huge string.
	hoard := `{"input":[` + numbered(maxFetches, `{"url":"https://a/%0129d"}`) + `],` +
		numbered(maxKeys-maxDepth-1, `"%d":0`) + `,"a":` + strings.Repeat(`{"a":`, maxDepth-1) + `"`
	letters, keys := strings.Repeat("a", 64<<10), `{`+numbered(maxKeys-1, `"%030d":0`)+`},`
	window := zstd.WithWindowSize(MaxZstdWindow)
	packed := func(coding string, src io.Reader) func() (io.Reader, string) {
		sent := encode(t, coding, src, window)
		return func() (io.Reader, string) { return strings.NewReader(sent), coding }
	}
	kinds := []func() (io.Reader, string){
		func() (io.Reader, string) { return repeated(hoard, letters), "" },
		packed("gzip", repeated(hoard, letters)),
		packed("zstd", repeated(hoard, letters)),
		packed("zstd", repeated(hoard+noise(2*smallZstd), letters)),
	}
	kinds = slices.Repeat(kinds, 24)
	for range 4 { // these take the longest
		kinds = append(kinds, func() (io.Reader, string) { return repeated(`{"a":[`, keys), "" })
	}
	runtime.GC()

	var readers sync.WaitGroup
	for i, kind := range kinds {
		readers.Go(func() {
			body, coding := kind()
			if _, err := ReadRequest(t.Context(), OpenAI, body, coding); !errors.Is(err, ErrTooLarge) || !strings.HasSuffix(err.Error(), "64 MiB") {
				t.Errorf("request %d: got %v, want it read up to MaxSize", i, err)
			}
		})
	}
	peak := peakHeap(readers.Wait)
	t.Logf("the heap reached %d MiB", peak>>20)
	if peak > 170<<20 {
		t.Error("want at most 170 MiB")
	}
	if held := len(turns) + len(smallZstds) + len(largeZstds); held > 0 {
		t.Errorf("%d places in lanes were not given back", held)
	}
}

// peakHeap samples the heap, garbage and stacks included, until wait returns.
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
		sent := encode(b, "zstd", repeated(shape[0], shape[1]))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := ReadRequest(b.Context(), OpenAI, strings.NewReader(sent), "zstd"); !errors.Is(err, ErrTooLarge) {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkSmallAmongBombs reads 100 KiB while 100 clients send one bomb after another.
func BenchmarkSmallAmongBombs(b *testing.B) {
	for _, coding := range []string{"identity", "zstd"} {
		bomb := encode(b, "zstd", repeated(`{"a":[`, "0,"))
		small := encode(b, coding, strings.NewReader(history(OpenAI, 100<<10)))
		b.Run(coding, func(b *testing.B) {
			ctx, cancel := context.WithCancel(b.Context())
			var clients sync.WaitGroup
			defer clients.Wait()
			defer cancel()
			for range 100 {
				clients.Go(func() {
					for ctx.Err() == nil {
						_, _ = ReadRequest(ctx, OpenAI, strings.NewReader(bomb), "zstd")
					}
				})
			}
			runtime.Gosched()
			for b.Loop() {
				if _, err := ReadRequest(ctx, OpenAI, strings.NewReader(small), coding); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
