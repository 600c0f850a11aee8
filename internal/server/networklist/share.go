package networklist

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
)

const (
	// minFreeSpace is the free space below which the volume counts as full for every session.
	minFreeSpace = 64 << 10
	// maxRecordsWhileFull is how many of a session's refused requests get records of their own while
	// the volume is full. The space for those records comes from the disk reserve.
	maxRecordsWhileFull = 100
)

var errVolumeFull = errors.New("the disk is full: make room on the state folder's volume, " +
	"or free an ended session's records with `sandstile session delete NAME`")

// diskState has what is needed to work out each session's share of the disk, besides the sizes of the
// records. All sizes are in bytes.
type diskState struct {
	limit int64 // for each session
	free  int64 // at the last measurement

	// These count the request bodies that the filter has spooled to the volume.
	spooled         map[string]int64 // by session id
	spooledTotal    int64
	spooledMeasured int64 // the part of spooledTotal that free already accounts for

	// recordsWhileFull counts each session's records since the volume filled up. It is nil while
	// the volume has space.
	recordsWhileFull map[string]int
}

func (d *diskState) isFull() bool { return d.recordsWhileFull != nil }

// MeasureFreeSpace updates the figure for the volume's free space. The list does that itself after each write.
// The caller must also call it regularly, since other programs use the volume too.
func (l *List) MeasureFreeSpace(ctx context.Context) {
	l.measureMu.Lock()
	defer l.measureMu.Unlock()
	l.mu.Lock()
	spooledBefore := l.disk.spooledTotal
	l.mu.Unlock()
	free, err := l.store.FreeSpace(context.WithoutCancel(ctx))
	if err != nil {
		return // The last figure stays. The writes report a failing disk.
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.disk.free = free
	l.disk.spooledMeasured = min(spooledBefore, l.disk.spooledTotal)
	switch full := free < minFreeSpace; {
	case full && !l.disk.isFull():
		l.disk.recordsWhileFull = map[string]int{}
		l.logger.Error("new requests are refused", zap.Error(errVolumeFull))
	case !full && l.disk.isFull():
		l.disk.recordsWhileFull = nil
		l.logger.Info("the disk has room again")
	}
}

// DiskUse returns about how many bytes a session's records and spooled request bodies take.
func (l *List) DiskUse(sessionID string) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.diskUseLocked(sessionID)
}

func (l *List) diskUseLocked(sessionID string) int64 {
	used := l.store.SessionSize(sessionID) + l.disk.spooled[sessionID] + l.queue.sizeBySession[sessionID]
	if b := l.batchInFlight(); b != nil {
		used += b.sizeBySession[sessionID]
	}
	return used
}

// checkShare fails if a session may not take n more bytes. The caller must hold l.mu.
//
// Besides the configured limit, a session may use no more than remains free, which is half of what
// would be free without it. A flood therefore leaves at least as much space as it takes, and can stop
// only a session that uses more than the flood does.
func (l *List) checkShare(sessionID string, n int64) error {
	unwritten := l.queue.size
	if b := l.batchInFlight(); b != nil {
		unwritten += b.size
	}
	// A record counts twice, because it goes to the database's write-ahead log and then to its file.
	free := l.disk.free - 2*unwritten - (l.disk.spooledTotal - l.disk.spooledMeasured) - n

	const remedy = "`sandstile session delete %s --older-than 0s` frees all its records, or with a longer time the older ones"
	switch used := l.diskUseLocked(sessionID) + n; {
	case used > l.disk.limit:
		return fmt.Errorf("this session has used up its share of the disk, %s: raise limits.disk and run `sandstile reload`, or "+remedy,
			humanize.IBytes(uint64(l.disk.limit)), sessionID)
	case l.disk.isFull():
		return errVolumeFull
	case used > free:
		return fmt.Errorf("this session has used up its share of the disk, which is half of what is free: make room on the state folder's volume, or "+remedy, sessionID)
	}
	return nil
}

// Share returns the disk space for a session's spooled request bodies. The bodies and the session's
// records count against the same limit.
func (l *List) Share(sessionID string) filter.DiskShare { return share{l, sessionID} }

// A share is the [filter.DiskShare] of one session.
type share struct {
	list      *List
	sessionID string
}

func (s share) Take(n int64) bool {
	l := s.list
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.checkShare(s.sessionID, n) != nil {
		return false
	}
	l.disk.spooled[s.sessionID] += n
	l.disk.spooledTotal += n
	return true
}

func (s share) Give(n int64) {
	l := s.list
	l.mu.Lock()
	defer l.mu.Unlock()
	l.disk.spooled[s.sessionID] -= n
	if l.disk.spooled[s.sessionID] == 0 {
		delete(l.disk.spooled, s.sessionID)
	}
	l.disk.spooledTotal -= n
	l.disk.spooledMeasured = min(l.disk.spooledMeasured, l.disk.spooledTotal)
}
