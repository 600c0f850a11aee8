package terminal

import (
	"encoding/binary"
	"errors"
	"io"
)

// A frame goes to the container as its kind, its payload's length in two bytes,
// and the payload. The other way needs none.
type frame struct {
	kind    frameKind
	payload []byte
}

type frameKind byte

const (
	keysFrame frameKind = iota + 1
	sizeFrame
)

const (
	maxPayload  = 4096
	sizePayload = 4
)

var errNoFrame = errors.New("the input does not come from the terminal of this version of Sandstile")

// writeFrame writes once, so that two goroutines can share a pipe.
func writeFrame(w io.Writer, f frame) error {
	head := binary.BigEndian.AppendUint16([]byte{byte(f.kind)}, uint16(len(f.payload)))
	_, err := w.Write(append(head, f.payload...))
	return err
}

func readFrame(r io.Reader) (frame, error) {
	var head [3]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return frame{}, err
	}
	kind, length := frameKind(head[0]), binary.BigEndian.Uint16(head[1:])
	if valid := kind == keysFrame && length <= maxPayload || kind == sizeFrame && length == sizePayload; !valid {
		return frame{}, errNoFrame
	}
	f := frame{kind, make([]byte, length)}
	_, err := io.ReadFull(r, f.payload)
	return f, err
}

type size struct{ columns, rows uint16 }

func (s size) frame() frame {
	return frame{sizeFrame, binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, s.columns), s.rows)}
}

func (f frame) size() size {
	return size{columns: binary.BigEndian.Uint16(f.payload), rows: binary.BigEndian.Uint16(f.payload[2:])}
}
