package repo

import (
	"cmp"
	"slices"
)

const (
	// MaxRoom is the most that [Layout.Room] is by default.
	MaxRoom = 1 << 30
	// usableRoom is what a work tree's changes are cut down to once they do not fit. Their
	// patch is then small enough to be applied and pushed.
	usableRoom = 64 << 20
	// maxPatches is for the patches of all branches and stash entries.
	maxPatches = 512 << 20
	// maxNamed is how many files that are left out of a repository are named.
	maxNamed = 5
)

// A sized is something that takes room.
type sized struct {
	name string
	size int64
}

// fit takes what items need from room. If that is too much, it leaves out the largest until the
// rest need no more than target, and leave half of the room to what comes later. It reorders items.
func fit(items []sized, room *int64, target int64) (kept, left []sized) {
	var total int64
	for _, item := range items {
		total += min(item.size, MaxRoom+1) // or sparse files could make it overflow
	}
	count := 0
	if total > *room {
		slices.SortStableFunc(items, func(a, b sized) int { return cmp.Compare(b.size, a.size) })
		for ; total > min(*room/2, target); count++ {
			total -= min(items[count].size, MaxRoom+1)
		}
	}
	*room -= total
	return items[count:], items[:count]
}

// leaveOut notes a file that is not stored. The first of each volume and reason is always named.
func (r *repository) leaveOut(p place, why Reason, size int64) {
	r.noteLeftOut(LeftOut{Path: r.at.inSandbox(p), Why: why, Size: size})
}

func (r *repository) noteLeftOut(l LeftOut) {
	list := r.header.LeftOut
	where, _ := r.at.locate(l.Path)
	if slices.ContainsFunc(list, func(named LeftOut) bool { return named.Why == l.Why && within(l.Path, named.Path) }) {
		return
	}
	for i := len(list) - 1; i >= 0 && len(list) >= maxNamed; i-- {
		if there, _ := r.at.locate(list[i].Path); there.Root == where.Root && list[i].Why == l.Why {
			list[i].More++
			return
		}
	}
	r.header.LeftOut = append(r.header.LeftOut, l)
}
