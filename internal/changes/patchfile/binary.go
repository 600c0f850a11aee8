package patchfile

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
	"strconv"
	"strings"
)

const (
	// deltaPrefixBytes is enough of a compressed delta to read the two sizes at its start.
	deltaPrefixBytes = 4 << 10
	base85Digits     = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// lengthLetters has the letters that start a line of a binary patch. They stand for the lengths 1 to 52.
	lengthLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// scanBinaryBlock scans one block of a binary patch. Git inflates no more than the size in the block's
// first line, so that size can be trusted.
func (s *scanner) scanBinaryBlock() bool {
	block := s.accept(blockLine)
	if block == nil {
		return false
	}
	size, _ := strconv.ParseInt(block[2], 10, 64) // The pattern allows only numbers that fit.
	var prefix bytes.Buffer
	for ; s.line != "\n"; s.advance() {
		if s.line == "" || prefix.Len() < deltaPrefixBytes && !decodeBase85Line(&prefix, s.line) {
			return false
		}
	}
	s.advance()
	if block[1] == "delta" {
		resultSize, ok := deltaResultSize(&prefix)
		if !ok {
			return false
		}
		size += resultSize
	}
	s.bytesUnpacked += size
	return true
}

// decodeBase85Line appends the bytes in one line of a binary patch to out.
func decodeBase85Line(out *bytes.Buffer, line string) (ok bool) {
	length := strings.IndexByte(lengthLetters, line[0]) + 1
	digits := strings.TrimSuffix(line[1:], "\n")
	if length == 0 || len(digits) != (length+3)/4*5 {
		return false
	}
	var decoded []byte
	var word uint32
	for i := range len(digits) {
		digit := strings.IndexByte(base85Digits, digits[i])
		if digit < 0 {
			return false
		}
		word = word*85 + uint32(digit)
		if i%5 == 4 {
			decoded = binary.BigEndian.AppendUint32(decoded, word)
			word = 0
		}
	}
	out.Write(decoded[:length])
	return true
}

// deltaResultSize returns the size of the file that a delta produces. That can be huge even for a tiny delta,
// since a few bytes of instructions can copy the same range many times.
func deltaResultSize(compressed io.Reader) (size int64, ok bool) {
	delta, err := zlib.NewReader(compressed)
	if err != nil {
		return 0, false
	}
	in := bufio.NewReader(delta)
	_, errSource := binary.ReadUvarint(in)
	result, errResult := binary.ReadUvarint(in)
	return int64(min(result, 1<<50)), errSource == nil && errResult == nil
}
