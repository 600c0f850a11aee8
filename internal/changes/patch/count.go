package patch

import "io"

// CountFiles returns how many files a sandbox's patch changes. It needs no repository, and takes
// a patch that the check would refuse. A rename counts once.
func CountFiles(patch io.Reader) (int, error) {
	sections, err := split(patch)
	count := 0
	for i := 1; i < len(sections); i++ { // the first is what comes before any header
		if name := sections[i].name; name == "" || name != sections[i-1].name { // a file that becomes a link is there twice
			count++
		}
	}
	return count - len(renames(sections)), err
}
