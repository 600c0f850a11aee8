package loopback

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachOutsideNameKeepsItsOwnAddress(t *testing.T) {
	table := newNameTable()
	first := table.addrOf("DB.Example.com.")
	for i := range maxNames - 1 {
		name := fmt.Sprintf("host%d.example.com", i)
		addr := table.addrOf(name + ".")
		if got, _ := table.nameOf(addr); got != name || !OutsideRange.Contains(addr) {
			t.Fatalf("%s got %s, which stands for %q", name, addr, got)
		}
	}
	if got := table.addrOf("one-too-many.example.com."); got != FilterAddr || len(table.names) != maxNames {
		t.Errorf("a full table gave %s, and has %d names", got, len(table.names))
	}
	if name, _ := table.nameOf(first); name != "db.example.com" || table.addrOf("db.example.com.") != first {
		t.Errorf("in a full table, the first address stands for %q", name)
	}

	resumed := newNameTable()
	resumed.addrOf("other.example.com.")
	if name, known := resumed.nameOf(first); known || resumed.addrOf("db.example.com.") != first {
		t.Errorf("in a new table, the first address stands for %q, or its name has moved", name)
	}
}

func TestNamesOfNoOutsideHostGetTheFilterAddress(t *testing.T) {
	table := newNameTable()
	for _, name := range []string{".", "db.", "sandstile.invalid.", "127.0.0.1.", `a\000b.example.com.`, strings.Repeat("a.", 128)} {
		if got := table.addrOf(name); got != FilterAddr {
			t.Errorf("%s got %s", name, got)
		}
	}
}
