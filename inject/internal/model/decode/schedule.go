package decode

import (
	"context"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// quantum is how many bytes of a request are read before the request goes to the back of the queue
// for cpuSlots. The first quantum needs no slot, so a small request never waits for a large one.
const quantum = 2 << 20

// cpuSlots limits how many large requests are read at once, so that they cannot starve the rest of
// the process. Slots are granted in order of arrival, which schedules the requests round-robin.
var cpuSlots = semaphore.NewWeighted(2)

// A job is the reading of one request.
type job struct {
	ctx     context.Context
	hasSlot bool // one of cpuSlots
}

// yield gives up the job's slot, and waits for another at the back of the queue.
func (j *job) yield() error {
	j.releaseSlot()
	err := cpuSlots.Acquire(j.ctx, 1)
	j.hasSlot = err == nil
	return err
}

func (j *job) releaseSlot() {
	if j.hasSlot {
		cpuSlots.Release(1)
		j.hasSlot = false
	}
}

func (j *job) newReader(src io.Reader) *jobReader { return &jobReader{src: src, job: j} }

// A jobReader makes its job yield after each quantum. It fails after model.MaxSize bytes, and when
// the job's context ends.
type jobReader struct {
	src    io.Reader
	job    *job
	size   int
	quanta int
	// err is the first error other than io.EOF. A decoder that reads from here may not pass it on.
	err error
}

func (r *jobReader) Read(p []byte) (int, error) {
	if r.err == nil {
		r.err = r.job.ctx.Err()
	}
	if r.err == nil && r.size > (r.quanta+1)*quantum {
		r.quanta++
		r.err = r.job.yield()
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.src.Read(p)
	r.size += n
	if r.size > model.MaxSize {
		n, err = 0, model.TooLarge(model.MaxSize>>20, "MiB")
	}
	if err != io.EOF { //nolint:errorlint // Only io.EOF itself is a clean end.
		r.err = err
	}
	return n, err
}
