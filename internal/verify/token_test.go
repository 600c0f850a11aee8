package verify

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestFindTokenSeesAcrossItsWindows(t *testing.T) {
	tail := strings.Repeat("a1", 20)
	for _, test := range []struct {
		at   int
		text string
		want tokenKind
	}{
		{0, "", noToken},
		{0, "ghp_" + tail, gitHubToken},
		{searchWindow - 2, "sk-ant-" + tail, anthropicToken},
		{2*searchWindow - 20, "OPENAI_API_KEY=" + tail, openAIToken},
		{searchWindow - searchOverlap - len("ta"), "task-" + tail + strings.Repeat(" ", searchOverlap), noToken},
	} {
		got, err := FindToken(iotest.HalfReader(strings.NewReader(strings.Repeat(" ", test.at) + test.text)))
		if got != string(test.want) || err != nil {
			t.Errorf("%.20q at %d: got %q, %v, want %q", test.text, test.at, got, err, test.want)
		}
	}
}

func TestFindTokenFailsOnATextThatIsCutShort(t *testing.T) {
	if _, err := FindToken(iotest.ErrReader(io.ErrUnexpectedEOF)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkFindToken(b *testing.B) {
	text := strings.Repeat("func handle(task string) error { return nil } // some words\n", 20_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if kind, err := FindToken(strings.NewReader(text)); kind != "" || err != nil {
			b.Fatal(kind, err)
		}
	}
}
