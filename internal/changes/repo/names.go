package repo

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	namePattern   = regexp.MustCompile(`^\w[\w.-]{0,99}$`)
	branchPattern = regexp.MustCompile(`^refs/[^\x00-\x20\x7f]+$`)
	unsafeInName  = regexp.MustCompile(`[^\w.-]+`)
)

// freeName makes a folder's name safe, and distinct in any letter case from those taken.
func freeName(folder string, taken map[string]bool) string {
	stem := strings.Trim(unsafeInName.ReplaceAllString(folder, "-"), ".-")
	if stem = stem[:min(len(stem), 64)]; stem == "" {
		stem = "repo"
	}
	name := stem
	for n := 2; taken[strings.ToLower(name)]; n++ {
		name = stem + "-" + strconv.Itoa(n)
	}
	taken[strings.ToLower(name)] = true
	return name
}

// inWorkTree reports whether a slash path stays in its folder and out of every .git.
// Unlike fs.ValidPath, it accepts a name that is not UTF-8.
func inWorkTree(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." || strings.EqualFold(part, ".git") {
			return false
		}
	}
	return true
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
