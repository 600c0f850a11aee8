package collect

import (
	"cmp"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

const (
	// trimmedWorkTreeBytes is the size to which a work tree's changes are reduced once they exceed the
	// budget. Their patch is then small enough to be applied and pushed.
	trimmedWorkTreeBytes = 64 << 20
	// maxVersionPatchBytes limits the patches of all branches, stash entries and linked worktrees together.
	maxVersionPatchBytes = 512 << 20
	// maxNamedLeftOut is how many left-out files a header names. Further files are only counted.
	maxNamedLeftOut = 5
)

// fitBudget subtracts the size of items from budget. If they exceed it, it drops the largest items until
// the others take at most target bytes and leave half of the budget for later. It reorders items.
func fitBudget[T any](items []T, size func(T) int64, budget *int64, target int64) (kept, dropped []T) {
	// The cost is capped, because the sizes of huge sparse files could overflow a sum.
	cost := func(item T) int64 { return min(size(item), volume.DefaultMaxBytes+1) }
	var total int64
	for _, item := range items {
		total += cost(item)
	}
	dropCount := 0
	if total > *budget {
		slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(size(b), size(a)) })
		for total > min(*budget/2, target) {
			total -= cost(items[dropCount])
			dropCount++
		}
	}
	*budget -= total
	return items[dropCount:], items[:dropCount]
}

// leaveOut records in the header that a file or folder is not stored.
func (r *repository) leaveOut(location volume.Location, why archive.Reason, size int64) {
	r.addLeftOut(archive.LeftOut{Path: r.layout.SandboxPath(location), Why: why, Size: size})
}

// addLeftOut adds an item to the header's list, or only counts it if the list is long. The first item for
// each volume and reason is always named, because the host keeps the volumes that the list mentions.
func (r *repository) addLeftOut(item archive.LeftOut) {
	list := r.header.LeftOut
	isCovered := slices.ContainsFunc(list, func(named archive.LeftOut) bool {
		return named.Why == item.Why && volume.IsWithin(item.Path, named.Path)
	})
	if isCovered {
		return
	}
	if len(list) >= maxNamedLeftOut {
		location, _ := r.layout.Locate(item.Path)
		for i, named := range slices.Backward(list) {
			if other, _ := r.layout.Locate(named.Path); other.Root == location.Root && named.Why == item.Why {
				list[i].More++
				return
			}
		}
	}
	r.header.LeftOut = append(r.header.LeftOut, item)
}
