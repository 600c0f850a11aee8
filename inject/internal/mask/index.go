package mask

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// An index finds long substrings of patterns without examining every position of a text. It holds
// the hash of every chunk of chunkSize bytes in the patterns. The search samples one chunk of the
// text every window-chunkSize+1 bytes, so any substring of window bytes contains a sampled chunk.
//
// The index holds only chunks of the random parts, and each chunk is too long to guess. So the
// time that a search takes reveals nothing about a secret.
type index struct {
	chunkSize int // 8 or 16
	window    int

	seed      uint64
	positions map[uint64][]position // by the hash of the chunk
	// filter is a Bloom filter with one hash function. It saves nearly every look-up in positions.
	filter []uint64
	shift  uint // turns a hash into the number of a bit of filter
}

// A position is an offset in a pattern.
type position struct {
	pattern *pattern
	offset  int
}

// filterBitsPerChunk keeps the filter's rate of false positives below 1 in 64.
const filterBitsPerChunk = 64

func newIndex(chunkSize, window int, patterns []*pattern) *index {
	x := &index{chunkSize: chunkSize, window: window, seed: rand.Uint64() | 1, positions: map[uint64][]position{}}
	for _, p := range patterns {
		text := []byte(p.text)
		for offset := p.randomFrom; offset+chunkSize <= len(text); offset++ {
			hash := hashChunk(text[offset:offset+chunkSize], x.seed)
			x.positions[hash] = append(x.positions[hash], position{p, offset})
		}
	}
	log2Bits := bits.Len(uint((len(x.positions) + 1) * filterBitsPerChunk))
	x.shift = uint(64 - log2Bits)
	x.filter = make([]uint64, 1<<log2Bits/64)
	for hash := range x.positions {
		bit := hash >> x.shift
		x.filter[bit/64] |= 1 << (bit % 64)
	}
	return x
}

func hashChunk(chunk []byte, seed uint64) uint64 {
	return (binary.LittleEndian.Uint64(chunk) + binary.LittleEndian.Uint64(chunk[len(chunk)-8:])<<1) * seed
}

// appendMatches appends the occurrences in data to found.
func (x *index) appendMatches(found []span, data []byte) []span {
	lastEnd := 0
	for at := x.nextCandidate(data, 0); at >= 0; at = x.nextCandidate(data, at+x.stride()) {
		if at+x.window <= lastEnd {
			continue
		}
		for _, p := range x.positions[hashChunk(data[at:at+x.chunkSize], x.seed)] {
			if s, ok := p.pattern.match(data, at, p.offset); ok {
				found = append(found, s)
				lastEnd = max(lastEnd, s.end)
			}
		}
	}
	return found
}

func (x *index) stride() int { return x.window - x.chunkSize + 1 }

// nextCandidate returns the offset of the next sampled chunk that passes the filter, or -1. This
// is the hot loop, so it copies the fields to local variables.
func (x *index) nextCandidate(data []byte, at int) int {
	size, stride, seed, shift, filter := x.chunkSize, x.stride(), x.seed, x.shift%64, x.filter
	for ; at+size <= len(data); at += stride {
		if bit := hashChunk(data[at:at+size], seed) >> shift; filter[bit/64]&(1<<(bit%64)) != 0 {
			return at
		}
	}
	return -1
}
