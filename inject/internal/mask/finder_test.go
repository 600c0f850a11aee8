package mask

import (
	"slices"
	"testing"
)

// FuzzFind checks that the indexes miss no window of any pattern, whatever text surrounds it.
func FuzzFind(f *testing.F) {
	f.Add("sk-ant-api03-0123456789abcdefghijklmnopqrstuvwxyz", []byte(`\u0061%41\\u00\`), uint8(20))
	f.Add(`a "short%41\`, []byte(`%`), uint8(0))
	f.Add("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", []byte("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"), uint8(1))
	f.Fuzz(func(t *testing.T, secret string, surrounding []byte, skip uint8) {
		if secret == "" || len(secret) > 300 {
			return
		}
		finder := newFinder("", []string{secret}, false)
		for _, p := range patternsFor(secret) {
			start := min(p.countFrom+int(skip), len(p.text)-p.window)
			window := p.text[start : start+p.window]
			data := slices.Concat(surrounding, []byte(window), surrounding)
			found := make([]bool, len(data))
			for _, s := range finder.find(data) {
				for i := s.start; i < s.end; i++ {
					found[i] = true
				}
			}
			for i := range len(window) {
				if !found[len(surrounding)+i] {
					t.Fatalf("byte %d of %q is not found in %q", i, window, data)
				}
			}
		}
	})
}
