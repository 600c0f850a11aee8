package terminal

import (
	"bytes"
	"testing"
)

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x02\x00\x04\x00\x50\x00\x18"))
	f.Add([]byte("\x01\x00\x02hi"))
	f.Add([]byte("\x02\x00\x01x"))
	f.Fuzz(func(t *testing.T, input []byte) {
		read, err := readFrame(bytes.NewReader(input))
		if err != nil {
			return
		}
		if read.kind == sizeFrame {
			read = read.size().frame()
		}
		var written bytes.Buffer
		if err := writeFrame(&written, read); err != nil || !bytes.HasPrefix(input, written.Bytes()) {
			t.Errorf("%q was written back as %q, %v", input, written.Bytes(), err)
		}
	})
}
