//go:build unix

package repo

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

const (
	someID = "0123456789abcdef0123456789abcdef01234567"
	// sample must stay readable: hosts keep changes in this format.
	sample = "sandstile changes 1\n" +
		`{"name":"one","base":"` + someID + `","parents":["` + someID + `"],"start_size":5,"size":4}` + "\nstartend\n" +
		`{"name":"two","branch":"refs/heads/main","start_size":0,"size":0}` + "\nend\n"
	secondSample = "sandstile changes 2\n" +
		`{"name":"one","base":"` + someID + `","start_size":1,"size":1,"needs":["` + someID + `"],"left_out":[{"path":"/repos/one/dump","why":"unreadable"}],"versions":[` +
		`{"kind":"branch","name":"main","has_patch":true,"same":true,"included":true},{"kind":"folder","name":"/repos/new","files":2},` +
		`{"kind":"stash","name":"stash@{0}","files":1,"has_patch":true,"branch":"refs/heads/dev","start_size":2,"size":3}]}` + "\nabccddd" +
		"state 2\nxxstate 4\nend\nend\n"
)

func TestReadFrom(t *testing.T) {
	for from, want := range map[string]string{"": " b", "main": "main b", "refs/heads/main": "main b", "stash": "stash@{0} ddd", "stash@{0}": "stash@{0} ddd"} {
		var got []string
		for changes, err := range ReadFrom(strings.NewReader(secondSample), from) {
			must(t, err)
			patch, err := io.ReadAll(changes.Patch)
			must(t, err)
			got = append(got, changes.From+" "+string(patch))
			equal(t, "the rest", changes.Rest, Rest{
				Others: []Other{
					{Repository: "one", Kind: Folder, Name: "/repos/new", Files: 2, Text: "/repos/new (2 files)"},
					{Repository: "one", Kind: Stash, Name: "stash@{0}", From: "stash@{0}", Files: 1, Text: "the stash entry stash@{0} (1 file)"},
				},
				LeftOut: []LeftOut{{Path: "/repos/one/dump", Why: Unreadable, Text: "/repos/one/dump is not stored, since it cannot be read."}},
			})
		}
		equal(t, "from "+from, got, []string{want})
	}
	var last error
	for _, err := range ReadFrom(strings.NewReader(secondSample), "/repos/new") {
		last = err
	}
	wantError(t, last, `the names are ["main" "stash@{0}"]`)
}

func TestReadRefusesHostileBranchesAndStates(t *testing.T) {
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
		_, err := readAll(strings.NewReader(strings.Replace(secondSample, c.old, c.with, 1)))
		wantError(t, err, c.want)
	}
}

func TestRead(t *testing.T) {
	got, err := readAll(strings.NewReader(sample))
	must(t, err)
	equal(t, "changes", got, []collected{{"one", someID, []string{someID}, "end\n"}, {Name: "two"}})

	var names []string
	for changes, err := range Read(strings.NewReader(sample)) {
		must(t, err)
		names = append(names, changes.Name)
	}
	equal(t, "names, with no patch read", names, []string{"one", "two"})
}

func TestReadFailsAtEveryCut(t *testing.T) {
	for _, whole := range []string{sample, secondSample} {
		for size := range len(whole) {
			if _, err := readAll(strings.NewReader(whole[:size])); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%d bytes: got %v, want a cut", size, err)
			}
		}
	}
}

func TestReadRefusesHostileStreams(t *testing.T) {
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
		{`"parents":[`, `"parents":[` + strings.Repeat(`"`+someID+`",`, maxParents), "parents is not valid"},
		{"refs/heads/main", "--help", "branch is not valid"},
		{"refs/heads/main", "", "branch is not valid"},
		{`"size":4`, `"size":-1`, "size is not valid"},
		{`"size":4`, `"size":9223372036854775807`, "cut short"},
		{`"size":4`, `"size":1e99`, "header is not valid"},
		{`{"name"`, strings.Repeat(" ", maxLine) + `{"name"`, "too long"},
		{`{"name"`, many.String() + `{"name"`, "too many"},
		{"}\nend\n", "}\nend\nmore", "follows their end"},
	} {
		_, err := readAll(strings.NewReader(strings.Replace(sample, c.old, c.with, 1)))
		wantError(t, err, c.want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add(secondSample)
	f.Fuzz(func(t *testing.T, stream string) {
		all, err := readAll(strings.NewReader(stream))
		if err == nil && !strings.HasSuffix(stream, lastLine) {
			t.Error("a stream without its end mark was accepted")
		}
		for _, c := range all {
			if strings.ContainsAny(c.Name, "/\\\n") || strings.HasPrefix(c.Name, ".") || strings.Trim(c.Base+strings.Join(c.Parents, ""), "0123456789abcdef") != "" {
				t.Errorf("accepted %+v", c)
			}
		}
	})
}
