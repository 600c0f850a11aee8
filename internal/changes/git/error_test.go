package git

import "testing"

func TestErrorMessageIsOnePrintableLine(t *testing.T) {
	for stderr, want := range map[string]string{
		"remote: policy: needs ticket        \nremote: \nerror: failed to push some refs to '../a'": "remote: policy: needs ticket; error: failed to push some refs to '../a'",
		"remote: \x1b[1;31mNo \"ä\".\x1b[0m\x1b[K\r\nfatal:\tC:\\a":                                 `remote: No "ä". fatal: C:\a`,
		"\x1b]0;title\a \u202e \u009b \xff":                                                         `\x1b]0;title\a \u202e \u009b ` + "\ufffd",
	} {
		if got := (&Error{Stderr: stderr, command: "push"}).Error(); got != "git push: "+want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
