package http2

// A setting consists of a 2-byte identifier and a 4-byte value (RFC 9113, section 6.5.1).
const (
	settingSize         = 6
	settingIDSize       = 2
	settingMaxFrameSize = 0x5
	// offsetOf64KiB is the position, within a setting, of the value's byte that counts units of 64 KiB.
	offsetOf64KiB = 3
)

// A frameSizeLimiter lowers an origin's SETTINGS_MAX_FRAME_SIZE to 64 KiB before net/http sees it.
// net/http keeps a buffer of that size, up to 512 KiB, for each request body that it is sending.
type frameSizeLimiter struct {
	offset  int    // within the current setting
	id      uint16 // of the current setting
	lowered bool   // the rest of the current value must be zeroed
}

// rewrite modifies the next piece of a SETTINGS payload in place. Pieces may end at any byte.
func (l *frameSizeLimiter) rewrite(piece []byte) {
	for i, b := range piece {
		switch {
		case l.offset < settingIDSize:
			l.id = l.id<<8 | uint16(b)
			l.lowered = false
		case l.lowered:
			piece[i] = 0
		case l.offset == offsetOf64KiB && l.id == settingMaxFrameSize && b != 0:
			piece[i] = 1
			l.lowered = true
		}
		l.offset = (l.offset + 1) % settingSize
	}
}
