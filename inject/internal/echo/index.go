package echo

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// An index finds long stretches of spellings without reading every byte of a text. It knows each
// piece of width bytes in them, and a stretch of window bytes must hold one of the pieces that
// start every window-width+1 bytes in the text.
//
// It has only pieces of the secret parts, and each is too wide to guess. So the time that a search
// takes tells nothing about them.
type index struct {
	width, window int // width is 8 or 16

	seed   uint64
	shift  uint
	filter []uint64 // a bit for each hash, which spares nearly every look into places
	places map[uint64][]place
}

// A place is where a spelling has a piece.
type place struct {
	spelling *spelling
	offset   int
}

// filterBitsPerPiece makes a false hit in the filter rarer than one in that many.
const filterBitsPerPiece = 64

func newIndex(width, window int, spellings []*spelling) *index {
	x := &index{width: width, window: window, seed: rand.Uint64() | 1, places: map[uint64][]place{}}
	for _, s := range spellings {
		text := []byte(s.text)
		for offset := s.secret; offset+width <= len(text); offset++ {
			hash := hashOf(text[offset:offset+width], x.seed)
			x.places[hash] = append(x.places[hash], place{s, offset})
		}
	}
	size := bits.Len(uint((len(x.places) + 1) * filterBitsPerPiece))
	x.shift, x.filter = uint(64-size), make([]uint64, 1<<size/64)
	for hash := range x.places {
		bit := hash >> x.shift
		x.filter[bit/64] |= 1 << (bit % 64)
	}
	return x
}

func hashOf(piece []byte, seed uint64) uint64 {
	return (binary.LittleEndian.Uint64(piece) + binary.LittleEndian.Uint64(piece[len(piece)-8:])<<1) * seed
}

// find appends the echoes in data to found.
func (x *index) find(found []Span, data []byte) []Span {
	covered := 0 // the end of the latest echo
	for at := x.next(data, 0); at >= 0; at = x.next(data, at+x.stride()) {
		if at+x.window <= covered {
			continue
		}
		for _, p := range x.places[hashOf(data[at:at+x.width], x.seed)] {
			if span, ok := p.spelling.match(data, at, p.offset); ok {
				found, covered = append(found, span), max(covered, span.End)
			}
		}
	}
	return found
}

func (x *index) stride() int { return x.window - x.width + 1 }

// next returns the first piece from at on that passes the filter, or -1.
func (x *index) next(data []byte, at int) int {
	width, stride, seed, shift, filter := x.width, x.stride(), x.seed, x.shift%64, x.filter
	for ; at+width <= len(data); at += stride {
		if bit := hashOf(data[at:at+width], seed) >> shift; filter[bit/64]&(1<<(bit%64)) != 0 {
			return at
		}
	}
	return -1
}
