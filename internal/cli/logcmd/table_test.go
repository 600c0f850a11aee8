package logcmd

import (
	"regexp"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestTableFitsTerminalWidth(t *testing.T) {
	at := time.Date(2026, 12, 25, 23, 59, 59, 0, time.Local)
	records := []api.Record{
		{Time: at, Outcome: filter.Blocked, Reason: filter.Denied, Status: 403, Method: "CONNECT", Host: "a.test", Port: 443},
		{Time: at, Outcome: filter.Pending, Open: true, Method: "GET", Host: "b.test", Port: 443, Path: "/\x1b[2J"},
		{
			Time: at.Add(time.Second), Outcome: filter.Allowed, Status: 200, BytesSent: 999_000, BytesReceived: 1_200_000, DurationMS: 36_610_000,
			Method: "POST", Host: "api.example.com", Port: 443, Path: "/v1/messages", Credential: "search",
		},
	}
	const wide = `
TIME                 OUTCOME  REASON              STATUS     SENT  RECEIVED      TOOK  REQUEST
2026-12-25 23:59:59  blocked  denied                 403      0 B       0 B       0ms  CONNECT a.test:443
2026-12-25 23:59:59  pending  -                        -        -         -      open  GET https://b.test/\x1b[2J
2026-12-26 00:00:00  allowed  -                      200   999 kB    1.2 MB    10h10m  POST https://api.example.com/v1/messages  [credential search]`
	for width, want := range map[int]string{0: wide, 160: wide, 80: `
TIME     OUTCOME CODE   SENT  RECVD   TOOK  REQUEST
2026-12-25
23:59:59 blocked  403    0 B    0 B    0ms  CONNECT a.test:443  denied
23:59:59 pending    -      -      -   open  GET https://b.test/\x1b[2J
2026-12-26
00:00:00 allowed  200 999 kB 1.2 MB 10h10m
         POST https://api.example.com/v1/messages  [credential search]`,
	} {
		for _, styled := range []bool{false, true} {
			table := recordTable{styler: console.Styler{Enabled: styled}, width: width}
			got := "\n" + table.header()
			for _, r := range records {
				got += "\n" + table.row(r)
			}
			if styled {
				assert.Contains(t, got, "\x1b[31mblocked", "\x1b[33mpending", "\x1b[32mallowed")
				got = regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(got, "")
			}
			if got != want {
				t.Errorf("at %d columns got%s\nwant%s", width, got, want)
			}
		}
	}
}
