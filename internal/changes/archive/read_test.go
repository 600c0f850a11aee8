package archive

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	someID = "0123456789abcdef0123456789abcdef01234567"
	// Hosts keep archives across upgrades, so these samples must stay readable.
	format1Sample = "sandstile changes 1\n" +
		`{"name":"one","base":"` + someID + `","parents":["` + someID + `"],"start_size":5,"size":4}` + "\nstartend\n" +
		`{"name":"two","branch":"refs/heads/main","start_size":0,"size":0}` + "\nend\n"
	format2Sample = "sandstile changes 2\n" +
		`{"name":"one","base":"` + someID + `","start_size":1,"size":1,"needs":["` + someID + `"],"left_out":[{"path":"/repos/one/dump","why":"unreadable"}],"versions":[` +
		`{"kind":"branch","name":"main","has_patch":true,"same":true,"included":true},{"kind":"folder","name":"/repos/new","files":2},` +
		`{"kind":"stash","name":"stash@{0}","files":1,"has_patch":true,"branch":"refs/heads/dev","start_size":2,"size":3}]}` + "\nabccddd" +
		"state 2\nxxstate 4\nend\nend\n"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// collected has the comparable fields of a [Changes], with its patch read into memory.
type collected struct {
	Name, Base string
	Parents    []string
	Patch      string
}

func readAll(r io.Reader) ([]collected, error) {
	var all []collected
	for changes, err := range Read(r) {
		if err != nil {
			return all, err
		}
		patch, err := io.ReadAll(changes.Patch)
		if err != nil {
			return all, err
		}
		if int64(len(patch)) != changes.Size {
			panic("a patch does not have the size that its header gives")
		}
		all = append(all, collected{changes.Name, changes.Base, changes.Parents, string(patch)})
	}
	return all, nil
}

func TestReadFromSelectsVersionByName(t *testing.T) {
	for from, want := range map[string]string{"": " b", "main": "main b", "refs/heads/main": "main b", "stash": "stash@{0} ddd", "stash@{0}": "stash@{0} ddd"} {
		var got []string
		for changes, err := range ReadFrom(strings.NewReader(format2Sample), from) {
			assert.NoError(t, err)
			patch, err := io.ReadAll(changes.Patch)
			assert.NoError(t, err)
			got = append(got, changes.From+" "+string(patch))
			equal(t, "the rest", changes.Remainder, Remainder{
				Others: []OtherWork{
					{Repository: "one", Kind: Folder, Name: "/repos/new", Files: 2, Text: "/repos/new (2 files)"},
					{Repository: "one", Kind: Stash, Name: "stash@{0}", From: "stash@{0}", Files: 1, Text: "the stash entry stash@{0} (1 file)"},
				},
				LeftOut: []LeftOut{{Path: "/repos/one/dump", Why: Unreadable, Text: "/repos/one/dump is not stored, since it cannot be read."}},
			})
		}
		equal(t, "from "+from, got, []string{want})
	}
	var last error
	for _, err := range ReadFrom(strings.NewReader(format2Sample), "/repos/new") {
		last = err
	}
	assert.ErrorContains(t, last, `the names are ["main" "stash@{0}"]`)
}

func TestReadRejectsInvalidVersionsAndState(t *testing.T) {
	for _, c := range []struct{ old, with, want string }{
		{`"folder"`, `"other"`, "list of branches is not valid"},
		{`"refs/heads/dev"`, `"--help"`, "list of branches is not valid"},
		{`"branch":"refs/heads/dev"`, `"base":"HEAD"`, "list of branches is not valid"},
		{`"size":3`, `"size":-3`, "list of branches is not valid"},
		{`"files":2`, `"size":-3`, "list of branches is not valid"},
		{`"needs":["`, `"needs":["refs/stash","`, "list of commits is not valid"},
		{`"needs":["`, `"wants":["--all","`, "list of commits is not valid"},
		{`"unreadable"`, `"other"`, "list of files is not valid"},
		{"state 2", "state -2", "state is not valid"},
		{"state 4\nend\n", `{"name":"two"}` + "\n", "state is not valid"},
		{"end\nend\n", "end\nend\nmore", "follows their end"},
	} {
		_, err := readAll(strings.NewReader(strings.Replace(format2Sample, c.old, c.with, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestReadParsesFormat1(t *testing.T) {
	got, err := readAll(strings.NewReader(format1Sample))
	assert.NoError(t, err)
	equal(t, "changes", got, []collected{{"one", someID, []string{someID}, "end\n"}, {Name: "two"}})

	var names []string
	for changes, err := range Read(strings.NewReader(format1Sample)) {
		assert.NoError(t, err)
		names = append(names, changes.Name)
	}
	equal(t, "names, with no patch read", names, []string{"one", "two"})
}

func TestReadFailsOnEveryTruncation(t *testing.T) {
	for _, whole := range []string{format1Sample, format2Sample} {
		for size := range len(whole) {
			if _, err := readAll(strings.NewReader(whole[:size])); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%d bytes: got %v, want io.ErrUnexpectedEOF", size, err)
			}
		}
	}
}

func TestReadRejectsInvalidHeaders(t *testing.T) {
	var many strings.Builder
	for i := range maxRepositories {
		fmt.Fprintf(&many, `{"name":"r%d","base":%q}`+"\n", i, someID)
	}
	for _, c := range []struct{ old, with, want string }{
		{"changes 1", "changes 3", "later version"},
		{`"one"`, `"../one"`, "name is not valid"},
		{`"one"`, `".."`, "name is not valid"},
		{`"one"`, `"\u001b[2J"`, "name is not valid"},
		{`"one"`, `"two"`, "too many"},
		{`"base":"0123`, `"base":"--al`, "base is not valid"},
		{`"parents":["`, `"parents":["HEAD","`, "parents is not valid"},
		{`"parents":[`, `"parents":[` + strings.Repeat(`"`+someID+`",`, MaxParents), "parents is not valid"},
		{"refs/heads/main", "--help", "branch is not valid"},
		{"refs/heads/main", "", "branch is not valid"},
		{`"size":4`, `"size":-1`, "size is not valid"},
		{`"size":4`, `"size":9223372036854775807`, "cut short"},
		{`"size":4`, `"size":1e99`, "header is not valid"},
		{`{"name"`, strings.Repeat(" ", maxLineBytes) + `{"name"`, "too long"},
		{`{"name"`, many.String() + `{"name"`, "too many"},
		{"}\nend\n", "}\nend\nmore", "follows their end"},
	} {
		_, err := readAll(strings.NewReader(strings.Replace(format1Sample, c.old, c.with, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(format1Sample)
	f.Add(format2Sample)
	f.Fuzz(func(t *testing.T, stream string) {
		all, err := readAll(strings.NewReader(stream))
		if err == nil && !strings.HasSuffix(stream, endLine) {
			t.Error("a stream without its end mark was accepted")
		}
		for _, c := range all {
			if strings.ContainsAny(c.Name, "/\\\n") || strings.HasPrefix(c.Name, ".") || strings.Trim(c.Base+strings.Join(c.Parents, ""), "0123456789abcdef") != "" {
				t.Errorf("accepted %+v", c)
			}
		}
	})
}
