package server

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestInventoryCountsFilesAndReportsUncountableWork(t *testing.T) {
	stored := func(patch string) *strings.Reader {
		return strings.NewReader(fmt.Sprintf("sandstile changes 1\n"+`{"name":"shop","branch":"refs/heads/main","size":%d}`+"\n%send\n", len(patch), patch))
	}
	added := func(name, line string) string {
		return fmt.Sprintf("diff --git a/%[1]s b/%[1]s\nnew file mode 100644\n--- /dev/null\n+++ b/%[1]s\n@@ -0,0 +1 @@\n+%s\n", name, line)
	}
	twoFiles := added("a", "diff --git a/x b/x") + added(".git/refused", "b")
	tags := map[string]bool{}
	for _, c := range []struct {
		got   api.Inventory
		files int
		items string
	}{
		{newInventory(stored(""), nil), 0, "[]"},
		{newInventory(stored(twoFiles), nil), 2, "[shop: the changes to 2 files]"},
		{newInventory(stored(added("a", "other")+added("b", "b")), nil), 2, "[shop: the changes to 2 files]"},
		{newInventory(stored(twoFiles), errors.New("the disk is full")), 2, "2 files whatever else the sandbox has, which cannot be counted: the disk is full"},
		{newInventory(strings.NewReader("damaged\n"), nil), 0, "cannot be counted: the sandbox's changes are malformed"},
	} {
		assert.Contains(t, fmt.Sprint(c.got.Items), c.items)
		if c.got.Files != c.files || tags[c.got.Tag] {
			t.Errorf("got %+v, want %d files and a unique tag", c.got, c.files)
		}
		tags[c.got.Tag] = true
	}
	if again := newInventory(stored(twoFiles), nil); !tags[again.Tag] {
		t.Error("the same work got a different tag")
	}
}
