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
)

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
	for size := range len(sample) {
		if _, err := readAll(strings.NewReader(sample[:size])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d bytes: got %v, want a cut", size, err)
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
