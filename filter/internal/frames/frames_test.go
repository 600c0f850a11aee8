package frames_test

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/net/http2"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// Each byte of script is a frame: its two high bits choose the kind, the next ends a head,
// and the rest give its length.
func FuzzFollower(f *testing.F) {
	f.Add([]byte{0x03, 0x65, 0x40, 0x81, 0xa0, 0xc0, 0x60, 0x3f}, uint8(0))
	f.Add([]byte{0x5f, 0x9f, 0xbf, 0x20, 0x7f}, uint8(200))
	f.Fuzz(func(t *testing.T, script []byte, pieceSize uint8) {
		var follower frames.Follower
		follow := func(data []byte) (ended int) {
			for piece := range slices.Chunk(data, int(pieceSize)+1) {
				ended += follower.Follow(piece)
			}
			return ended
		}
		follow([]byte(http2.ClientPreface))
		between := frames.NoHeaders
		for _, step := range script {
			kind := [...]http2.FrameType{http2.FrameData, http2.FrameHeaders, http2.FrameContinuation, http2.FramePing}[step>>6]
			flags, payload := http2.Flags(step>>3)&http2.FlagHeadersEndHeaders, bytes.Repeat([]byte{1}, int(step&31)*20)
			if (kind == http2.FrameContinuation) != (between == frames.InSeveralFrames) {
				continue // the server ends such a connection
			}
			var frame bytes.Buffer
			testnet.Check(t, http2.NewFramer(&frame, nil).WriteRawFrame(kind, flags, 1, payload))

			within := between
			switch {
			case kind == http2.FrameHeaders && flags != 0:
				within = frames.InOneFrame
			case kind == http2.FrameHeaders:
				within, between = frames.InSeveralFrames, frames.InSeveralFrames
			case flags != 0:
				between = frames.NoHeaders
			}
			if ended := follow(frame.Next(frame.Len() - 1)); ended != 0 || len(payload) > 0 && follower.HeaderState() != within {
				t.Fatalf("within %#x, %d frames ended and the head is %d, want %d", step, ended, follower.HeaderState(), within)
			}
			if ended := follow(frame.Bytes()); ended != 1 || follower.HeaderState() != between {
				t.Fatalf("after %#x, %d frames ended and the head is %d, want %d", step, ended, follower.HeaderState(), between)
			}
		}
	})
}
