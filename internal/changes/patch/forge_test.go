//go:build unix

package patch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/patchfile"
)

// The functions in this file build the text of patches for project.forge.

func addFile(name string) string            { return addPatch(name, "100644", "text") }
func addSymlink(name, target string) string { return addPatch(name, "120000", target) }

// addPatch returns the patch that adds a file with one line.
func addPatch(name, mode, content string) string {
	a, b := strconv.QuoteToASCII("a/"+name), strconv.QuoteToASCII("b/"+name)
	for _, r := range name {
		if r > 127 { // Git escapes such bytes in octal.
			var octal strings.Builder
			for _, c := range []byte(string(r)) {
				fmt.Fprintf(&octal, `\%03o`, c)
			}
			a, b = strings.ReplaceAll(a, fmt.Sprintf(`\u%04x`, r), octal.String()), strings.ReplaceAll(b, fmt.Sprintf(`\u%04x`, r), octal.String())
		}
	}
	return fmt.Sprintf("diff --git %s %s\nnew file mode %s\n--- /dev/null\n+++ %[2]s\n@@ -0,0 +1 @@\n+%[4]s\n\\ No newline at end of file\n", a, b, mode, content)
}

// binaryBlock returns one block of a binary patch. Its first line claims the given size, whatever the content is.
func binaryBlock(kind string, size int, content []byte) string {
	const (
		lineLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		base85      = "0123456789" + lineLengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	var compressed bytes.Buffer
	w := zlib.NewWriter(&compressed)
	_, _ = w.Write(content)
	_ = w.Close()
	block := fmt.Appendf(nil, "GIT binary patch\n%s %d\n", kind, size)
	for line := range slices.Chunk(compressed.Bytes(), len(lineLengths)) {
		block = append(block, lineLengths[len(line)-1])
		for word := range slices.Chunk(line, 4) {
			n := binary.BigEndian.Uint32(append(word, 0, 0, 0))
			block = append(block, base85[n/85/85/85/85], base85[n/85/85/85%85], base85[n/85/85%85], base85[n/85%85], base85[n%85])
		}
		block = append(block, '\n')
	}
	return string(block) + "\n"
}

func FuzzScan(f *testing.F) {
	f.Add(addFile("a") + addSymlink("ä", "a"))
	f.Add("diff --git a/a b/a\nindex 1..2 100644\n" + binaryBlock("delta", 2, []byte{1, 2}))
	f.Add("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n x\n-y\n+z\n")
	f.Fuzz(func(t *testing.T, patch string) {
		scanned, err := patchfile.Scan(strings.NewReader(patch), patchfile.Limits{Bytes: 1 << 10, Files: 3})
		if headers := strings.Count("\n"+patch, "\ndiff --git "); err == nil && (len(scanned) != headers || len(patch) > 1<<10) {
			t.Errorf("it took %d bytes with %d headers as %v", len(patch), headers, scanned)
		}
	})
}
