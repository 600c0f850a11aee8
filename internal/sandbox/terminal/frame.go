package terminal

import (
	"encoding/binary"
	"errors"
	"io"
)

// A frame carries keys or a window size from the host to the container. On the wire it is one byte for
// the kind, two for the payload's length, and then the payload. Output from the container is not
// framed.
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

var errBadFrame = errors.New("the input does not come from the terminal of this version of Sandstile")

// writeFrame sends a frame in a single Write, so that two goroutines can share one pipe.
func writeFrame(w io.Writer, f frame) error {
	header := binary.BigEndian.AppendUint16([]byte{byte(f.kind)}, uint16(len(f.payload)))
	_, err := w.Write(append(header, f.payload...))
	return err
}

func readFrame(r io.Reader) (frame, error) {
	var header [3]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	kind, length := frameKind(header[0]), binary.BigEndian.Uint16(header[1:])
	valid := kind == keysFrame && length <= maxPayload || kind == sizeFrame && length == sizePayload
	if !valid {
		return frame{}, errBadFrame
	}
	f := frame{kind, make([]byte, length)}
	_, err := io.ReadFull(r, f.payload)
	return f, err
}

type windowSize struct{ columns, rows uint16 }

func (s windowSize) frame() frame {
	return frame{sizeFrame, binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, s.columns), s.rows)}
}

func (f frame) size() windowSize {
	return windowSize{columns: binary.BigEndian.Uint16(f.payload), rows: binary.BigEndian.Uint16(f.payload[2:])}
}
