package console

import "testing"

func TestEscapeSpellsOutControlCharacters(t *testing.T) {
	if got, want := Escape("é \x1b[2J\r\n\t\u009b\u202e"), `é \x1b[2J\r\n\t\u009b\u202e`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStylesNeedCapableTerminal(t *testing.T) {
	for _, test := range []struct {
		console Console
		want    string
	}{
		{Console{OutIsTerminal: true}, "\x1b[31mtext\x1b[0m"},
		{Console{ErrIsTerminal: true}, "text"},
		{Console{OutIsTerminal: true, Environ: []string{"TERM=dumb"}}, "text"},
		{Console{OutIsTerminal: true, Environ: []string{"NO_COLOR=1"}}, "text"},
	} {
		if got := test.console.OutStyler().Apply(Red, "text"); got != test.want {
			t.Errorf("%+v: got %q, want %q", test.console, got, test.want)
		}
	}
}
