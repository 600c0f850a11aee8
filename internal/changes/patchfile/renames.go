package patchfile

import (
	"cmp"
	"slices"
)

const (
	// minSimilarity is git's own threshold for a rename.
	minSimilarity = 0.5
	// maxComparedPairs is the number of pairs of files above which only exact renames are detected.
	maxComparedPairs = 1_000_000
)

// FindRenames maps the old path of each renamed file to its new path. A sandbox's patch has a rename as a
// deletion and an addition, so this pairs each deleted file with an added one that is identical or similar.
func FindRenames(sections []Section) map[string]string {
	deleted, added := renameCandidates(sections)
	renames, isTarget := map[string]string{}, map[string]bool{}

	addedByBlob := map[string][]string{}
	for _, s := range added {
		addedByBlob[s.blobID] = append(addedByBlob[s.blobID], s.Path)
	}
	for _, s := range deleted {
		if identical := addedByBlob[s.blobID]; s.blobID != "" && len(identical) > 0 {
			renames[s.Path] = identical[0]
			isTarget[identical[0]] = true
			addedByBlob[s.blobID] = identical[1:]
		}
	}

	deleted = slices.DeleteFunc(deleted, func(s *Section) bool { return renames[s.Path] != "" })
	added = slices.DeleteFunc(added, func(s *Section) bool { return isTarget[s.Path] })
	if len(deleted)*len(added) > maxComparedPairs {
		return renames
	}
	type pair struct {
		oldPath, newPath string
		similarity       float64
	}
	var pairs []pair
	for _, from := range deleted {
		for _, to := range added {
			if score := similarity(from, to); score >= minSimilarity {
				pairs = append(pairs, pair{from.Path, to.Path, score})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.similarity, a.similarity) })
	for _, p := range pairs {
		if renames[p.oldPath] == "" && !isTarget[p.newPath] {
			renames[p.oldPath] = p.newPath
			isTarget[p.newPath] = true
		}
	}
	return renames
}

// renameCandidates returns the deleted and the added files that are not empty, and sorts their lines by hash.
func renameCandidates(sections []Section) (deleted, added []*Section) {
	occurrences := map[string]int{}
	for _, s := range sections {
		occurrences[s.Path]++
	}
	for i := range sections {
		s := &sections[i]
		slices.SortFunc(s.lines, func(a, b hashedLine) int { return cmp.Compare(a.hash, b.hash) })
		switch {
		case s.Path == "" || s.contentBytes == 0:
		case occurrences[s.Path] > 1:
			// A file that becomes a symlink is deleted and added under the same path.
		case s.deleted:
			deleted = append(deleted, s)
		case s.added:
			added = append(added, s)
		}
	}
	return deleted, added
}

// similarity returns the fraction of the larger file that consists of lines which both files have. Their lines must be sorted.
func similarity(a, b *Section) float64 {
	sharedBytes := 0
	x, y := a.lines, b.lines
	for len(x) > 0 && len(y) > 0 {
		switch {
		case x[0].hash < y[0].hash:
			x = x[1:]
		case x[0].hash > y[0].hash:
			y = y[1:]
		default:
			sharedBytes += int(x[0].length)
			x, y = x[1:], y[1:]
		}
	}
	return float64(sharedBytes) / float64(max(a.contentBytes, b.contentBytes))
}
