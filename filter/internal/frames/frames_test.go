package frames_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/net/http2"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const frameHeaderSize = 9

// encode returns the frames that write produces.
func encode(t *testing.T, write func(*http2.Framer) error) []byte {
	t.Helper()
	var encoded bytes.Buffer
	assert.NoError(t, write(http2.NewFramer(&encoded, nil)))
	return encoded.Bytes()
}

func TestOnStartPrecedesPayloadAndOnFrameFollowsIt(t *testing.T) {
	var events []string
	logAs := func(event string) func(frames.Frame) {
		return func(f frames.Frame) {
			events = append(events, fmt.Sprintf("%s type=%d stream=%d length=%d", event, f.Type, f.Stream, f.Length))
		}
	}
	follower := frames.Follower{FromServer: true, OnStart: logAs("start"), OnFrame: logAs("end")}
	data := encode(t, func(f *http2.Framer) error { return f.WriteData(3, false, []byte("hello")) })
	empty := encode(t, (*http2.Framer).WriteSettingsAck)

	for i, step := range []struct {
		piece []byte
		want  []string
	}{
		{data[:frameHeaderSize-1], nil},
		{data[frameHeaderSize-1 : frameHeaderSize], []string{"start type=0 stream=3 length=5"}},
		{data[frameHeaderSize : len(data)-1], nil},
		{data[len(data)-1:], []string{"end type=0 stream=3 length=5"}},
		{empty, []string{"start type=4 stream=0 length=0", "end type=4 stream=0 length=0"}},
	} {
		events = nil
		follower.Follow(step.piece)
		if !slices.Equal(events, step.want) {
			t.Errorf("step %d: got %q, want %q", i, events, step.want)
		}
	}
}

func TestOnHeaderBlockOmitsPaddingAndPriority(t *testing.T) {
	priority := http2.PriorityParam{StreamDep: 1, Weight: 200}
	for name, headers := range map[string]http2.HeadersFrameParam{
		"neither":  {},
		"padding":  {PadLength: 7},
		"priority": {Priority: priority},
		"both":     {PadLength: 7, Priority: priority},
	} {
		t.Run(name, func(t *testing.T) {
			headers.StreamID, headers.BlockFragment = 3, []byte("first,")
			data := slices.Concat(
				encode(t, func(f *http2.Framer) error { return f.WriteHeaders(headers) }),
				encode(t, func(f *http2.Framer) error { return f.WriteContinuation(3, true, []byte("second")) }),
				encode(t, func(f *http2.Framer) error { return f.WriteData(3, true, []byte("body")) }),
			)
			// Every way of splitting the bytes into three pieces must give the same block.
			for i := range len(data) + 1 {
				for j := i; j <= len(data); j++ {
					var block []byte
					follower := frames.Follower{FromServer: true, OnHeaderBlock: func(piece []byte) { block = append(block, piece...) }}
					ended := follower.Follow(data[:i]) + follower.Follow(data[i:j]) + follower.Follow(data[j:])
					if string(block) != "first,second" || ended != 3 {
						t.Fatalf("split at %d and %d: got %q and %d frames", i, j, block, ended)
					}
				}
			}
		})
	}
}

func TestOnHeaderBlockSkipsFrameWithExcessPadding(t *testing.T) {
	data := encode(t, func(f *http2.Framer) error {
		return f.WriteRawFrame(http2.FrameHeaders, http2.FlagHeadersPadded|http2.FlagHeadersEndHeaders, 1, []byte("\xffabc"))
	})
	follower := frames.Follower{FromServer: true, OnHeaderBlock: func(piece []byte) { t.Errorf("got %q, want no block", piece) }}
	if ended := follower.Follow(data); ended != 1 {
		t.Errorf("%d frames ended, want 1", ended)
	}
}

func TestRemainingCountsDownEachPart(t *testing.T) {
	data := encode(t, func(f *http2.Framer) error { return f.WriteData(1, false, []byte("hello")) })
	empty := encode(t, (*http2.Framer).WriteSettingsAck)
	var follower frames.Follower
	for i, part := range [][]byte{[]byte(http2.ClientPreface), data[:frameHeaderSize], data[frameHeaderSize:], empty, empty} {
		for ; len(part) > 0; part = part[1:] {
			if got := follower.Remaining(); got != len(part) {
				t.Fatalf("in part %d, %d bytes remain, want %d", i, got, len(part))
			}
			follower.Follow(part[:1])
		}
	}
}

// Each byte of script describes one frame. Its two high bits choose the type, the next bit is
// END_HEADERS, and the low five bits give the length in units of 20 bytes.
func FuzzHeaderState(f *testing.F) {
	f.Add([]byte{0x03, 0x65, 0x40, 0x81, 0xa0, 0xc0, 0x60, 0x3f}, uint8(0))
	f.Add([]byte{0x5f, 0x9f, 0xbf, 0x20, 0x7f}, uint8(200))
	frameTypes := []http2.FrameType{http2.FrameData, http2.FrameHeaders, http2.FrameContinuation, http2.FramePing}
	f.Fuzz(func(t *testing.T, script []byte, pieceSize uint8) {
		var follower frames.Follower
		follow := func(data []byte) (ended int) {
			for piece := range slices.Chunk(data, int(pieceSize)+1) {
				ended += follower.Follow(piece)
			}
			return ended
		}
		follow([]byte(http2.ClientPreface))

		wantAfter := frames.NoHeaders
		for _, step := range script {
			frameType := frameTypes[step>>6]
			flags := http2.Flags(step>>3) & http2.FlagHeadersEndHeaders
			payload := bytes.Repeat([]byte{1}, int(step&31)*20)
			if (frameType == http2.FrameContinuation) != (wantAfter == frames.InSeveralFrames) {
				continue // This would be a protocol error, at which the server closes the connection.
			}
			wantWithin := wantAfter
			switch {
			case frameType == http2.FrameHeaders && flags != 0:
				wantWithin = frames.InOneFrame
			case frameType == http2.FrameHeaders:
				wantWithin, wantAfter = frames.InSeveralFrames, frames.InSeveralFrames
			case flags != 0:
				wantAfter = frames.NoHeaders
			}

			frame := encode(t, func(f *http2.Framer) error { return f.WriteRawFrame(frameType, flags, 1, payload) })
			last := len(frame) - 1
			if ended := follow(frame[:last]); ended != 0 || len(payload) > 0 && follower.HeaderState() != wantWithin {
				t.Fatalf("within %#x, %d frames ended and the state is %d, want 0 and %d", step, ended, follower.HeaderState(), wantWithin)
			}
			if ended := follow(frame[last:]); ended != 1 || follower.HeaderState() != wantAfter {
				t.Fatalf("after %#x, %d frames ended and the state is %d, want 1 and %d", step, ended, follower.HeaderState(), wantAfter)
			}
		}
	})
}
