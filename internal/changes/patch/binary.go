package patch

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
	"strings"
)

const (
	// deltaHead is more of a compressed delta than it takes to read the sizes at its start.
	deltaHead = 4 << 10
	base85    = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// lineLengths are the first character of a binary patch's line, for 1 to 52 bytes.
	lineLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// decodeLine adds the bytes in one line of a binary patch to out.
func decodeLine(out *bytes.Buffer, line string) (ok bool) {
	length, digits := strings.IndexByte(lineLengths, line[0])+1, strings.TrimSuffix(line[1:], "\n")
	if length == 0 || len(digits) != (length+3)/4*5 {
		return false
	}
	var decoded []byte
	var word uint32
	for i := range len(digits) {
		digit := strings.IndexByte(base85, digits[i])
		if digit < 0 {
			return false
		}
		if word = word*85 + uint32(digit); i%5 == 4 {
			decoded, word = binary.BigEndian.AppendUint32(decoded, word), 0
		}
	}
	out.Write(decoded[:length])
	return true
}

// deltaSize returns that of a delta's result. A few bytes of one can copy a great many.
func deltaSize(compressed io.Reader) (size int64, ok bool) {
	delta, err := zlib.NewReader(compressed)
	if err != nil {
		return 0, false
	}
	sizes := bufio.NewReader(delta)
	_, errSource := binary.ReadUvarint(sizes)
	result, errResult := binary.ReadUvarint(sizes)
	return int64(min(result, 1<<50)), errSource == nil && errResult == nil
}
