package netlist

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
)

const (
	// minFree is the room below which the volume counts as full for every session.
	minFree = 64 << 10
	// listedWhileFull is how many of a session's refusals get a record of their own while
	// the volume is full. Those come out of the reserve.
	listedWhileFull = 100
)

var errVolumeFull = errors.New("the disk is full: make room on the state folder's volume, " +
	"or free an ended session's records with `sandstile session delete NAME`")

// disk is what the shares are worked out from, besides the store's sizes and the batches.
type disk struct {
	limit int64 // of each share
	free  int64 // at the last measurement

	bodies         map[string]int64 // by session
	allBodies      int64
	measuredBodies int64 // the part of allBodies that free takes into account

	// refusals counts each session's records since the volume filled up. It is nil while there is room.
	refusals map[string]int
}

func (d *disk) isFull() bool { return d.refusals != nil }

// Measure looks at how much room the volume has. The list does so itself after each write,
// and must be asked to regularly, since other programs use the volume too.
func (l *List) Measure(ctx context.Context) {
	l.measuring.Lock() // so that an older figure never replaces a newer one
	defer l.measuring.Unlock()
	l.mu.Lock()
	bodies := l.disk.allBodies
	l.mu.Unlock()
	free, err := l.store.Free(context.WithoutCancel(ctx))
	if err != nil {
		return // the last figure stays, and a disk that fails is reported by its writes
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.disk.free, l.disk.measuredBodies = free, min(bodies, l.disk.allBodies)
	switch full := free < minFree; {
	case full && !l.disk.isFull():
		l.disk.refusals = map[string]int{}
		l.options.Logger.Error("new requests are refused", zap.Error(errVolumeFull))
	case !full && l.disk.isFull():
		l.disk.refusals = nil
		l.options.Logger.Info("the disk has room again")
	}
}

// DiskUse returns about how many bytes a session's records and waiting bodies take.
func (l *List) DiskUse(session string) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.diskUse(session)
}

// diskUse needs l.mu.
func (l *List) diskUse(session string) int64 {
	used := l.store.Size(session) + l.disk.bodies[session] + l.queue.sizes[session]
	if l.writing != nil && !l.writing.stored {
		used += l.writing.sizes[session]
	}
	return used
}

// checkShare returns why a session may not take n more bytes, or nil. It needs l.mu.
//
// A session that holds no more than is still free has at most half of what would be free
// without it. So each flood leaves at least as much as it took, and can stop only a session
// that holds more than the flood does.
func (l *List) checkShare(session string, n int64) error {
	unwritten := l.queue.size
	if l.writing != nil && !l.writing.stored {
		unwritten += l.writing.size
	}
	// A record goes to the database's log first, and from there to its file.
	free := l.disk.free - 2*unwritten - (l.disk.allBodies - l.disk.measuredBodies) - n

	const remedy = "`sandstile session delete %s --older-than 0s` frees all its records, or with a longer time the older ones"
	switch used := l.diskUse(session) + n; {
	case used > l.disk.limit:
		return fmt.Errorf("this session has used up its share of the disk, %s: raise limits.disk and run `sandstile reload`, or "+remedy,
			humanize.IBytes(uint64(l.disk.limit)), session)
	case l.disk.isFull():
		return errVolumeFull
	case used > free:
		return fmt.Errorf("this session has used up its share of the disk, which is half of what is free: make room on the state folder's volume, or "+remedy, session)
	}
	return nil
}

// A share is the [filter.DiskShare] of one session.
type share struct {
	list    *List
	session string
}

// Share returns the room for a session's waiting bodies, which they share with its records.
func (l *List) Share(session string) filter.DiskShare { return share{l, session} }

func (s share) Take(n int64) bool {
	l := s.list
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.checkShare(s.session, n) != nil {
		return false
	}
	l.disk.bodies[s.session] += n
	l.disk.allBodies += n
	return true
}

func (s share) Give(n int64) {
	l := s.list
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.disk.bodies[s.session] -= n; l.disk.bodies[s.session] == 0 {
		delete(l.disk.bodies, s.session)
	}
	l.disk.allBodies -= n
	l.disk.measuredBodies = min(l.disk.measuredBodies, l.disk.allBodies)
}

// Delete deletes a session's complete records that began before cutoff, or with a zero
// cutoff all of them.
func (l *List) Delete(ctx context.Context, session string, cutoff time.Time) (store.Deleted, error) {
	l.Flush(ctx)
	defer l.Measure(ctx)
	return l.store.DeleteRecords(ctx, session, cutoff)
}
