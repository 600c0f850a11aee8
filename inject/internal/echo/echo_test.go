package echo

import (
	"bytes"
	"testing"
)

// The indexes must find each run that a plain search finds, in any text around it.
func FuzzFind(f *testing.F) {
	f.Add("sk-ant-api03-0123456789abcdefghijklmnopqrstuvwxyz", []byte(`\u0061%41\\u00\`), uint8(20))
	f.Add(`a "short%41\`, []byte(`%`), uint8(0))
	f.Add("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", []byte("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"), uint8(1))
	f.Fuzz(func(t *testing.T, value string, around []byte, skip uint8) {
		if value == "" || len(value) > 300 {
			return
		}
		finder := New(value)
		for _, s := range spellingsOf(value) {
			start := min(s.from+int(skip), len(s.text)-s.window)
			data := bytes.Join([][]byte{around, around}, []byte(s.text[start:start+s.window]))
			found := make([]bool, len(data))
			for _, span := range finder.Find(data) {
				for i := span.Start; i < span.End; i++ {
					found[i] = true
				}
			}
			for i := range s.window {
				if !found[len(around)+i] {
					t.Fatalf("byte %d of %q is not found in %q", i, s.text[start:start+s.window], data)
				}
			}
		}
	})
}
