package logcmd

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

const (
	// wideTerminal is the width from which all columns fit and still leave room for the request.
	wideTerminal = 160
	// maxRememberedDetails bounds a table's memory, because a sandbox can cause any number of different details.
	maxRememberedDetails = 1000
)

// A recordTable prints records as they arrive, so its columns have fixed widths.
type recordTable struct {
	out    io.Writer
	styler console.Styler
	width  int // the terminal's width, or 0 if there is no terminal

	started        bool // whether the header has been printed
	lastDate       string
	printedDetails map[string]bool
}

func newRecordTable(c *console.Console) *recordTable {
	width, _ := c.Size()
	return &recordTable{out: c.Out, styler: c.OutStyler(), width: width, printedDetails: map[string]bool{}}
}

// isNarrow reports whether the table uses its compact layout, which has the date on a line of its
// own and the reason after the request.
func (t *recordTable) isNarrow() bool { return t.width > 0 && t.width < wideTerminal }

func (t *recordTable) print(r api.Record) error {
	if !t.started {
		t.started = true
		fmt.Fprintln(t.out, t.header())
	}
	_, err := fmt.Fprintln(t.out, t.row(r))
	t.printDetail(r)
	return err
}

// printDetail prints a record's detail below its row if the detail can say what to change in the
// configuration or a sign-in. For every other reason the row says enough. Each detail is printed once.
func (t *recordTable) printDetail(r api.Record) {
	needsDetail := r.Reason == filter.CredentialError || r.Reason == filter.RouteNotListed
	if !needsDetail || t.printedDetails[r.Detail] {
		return
	}
	if len(t.printedDetails) == maxRememberedDetails {
		clear(t.printedDetails)
	}
	t.printedDetails[r.Detail] = true
	fmt.Fprintf(t.out, "  ^ %s\n", console.Escape(r.Detail))
}

type tableCells struct {
	time, outcome, reason, status, sent, received, duration, request string
}

func (t *recordTable) header() string {
	cells := tableCells{"TIME", "OUTCOME", "REASON", "STATUS", "SENT", "RECEIVED", "TOOK", "REQUEST"}
	if t.isNarrow() {
		cells.reason, cells.status, cells.received = "", "CODE", "RECVD"
	}
	return t.styler.Apply(console.Bold, t.layOut(cells, console.Styler{}, console.Normal))
}

func (t *recordTable) row(r api.Record) string {
	cells := tableCells{
		time:     format.Time(r.Time),
		outcome:  console.Cell(string(r.Outcome)),
		reason:   console.Escape(string(r.Reason)),
		status:   "-",
		sent:     "-",
		received: "-",
		duration: "open",
		request:  format.Request(r),
	}
	if r.Status != 0 {
		cells.status = strconv.Itoa(r.Status)
	}
	if !r.Open {
		cells.sent, cells.received, cells.duration = formatBytes(r.BytesSent), formatBytes(r.BytesReceived), formatDuration(r.DurationMS)
	}
	var dateLine string
	if t.isNarrow() {
		date, clock, _ := strings.Cut(cells.time, " ")
		cells.time = clock
		if date != t.lastDate {
			t.lastDate = date
			dateLine = t.styler.Apply(console.Faint, date) + "\n"
		}
	}
	return dateLine + t.layOut(cells, t.styler, outcomeStyles[r.Outcome])
}

// layOut pads and joins the cells, with the outcome and the reason in the given style. A request
// that does not fit goes on the next line, so that the terminal does not break it in the middle of its host.
func (t *recordTable) layOut(cells tableCells, styler console.Styler, style console.Style) string {
	var timestamp, outcome, status, totals, trailingReason string
	if t.isNarrow() {
		timestamp = fmt.Sprintf("%-8s ", cells.time)
		outcome = fmt.Sprintf("%-7s ", cells.outcome)
		status = fmt.Sprintf("%4s ", cells.status)
		totals = fmt.Sprintf("%6s %6s %6s", cells.sent, cells.received, cells.duration)
		if cells.reason != "" {
			trailingReason = "  " + cells.reason
		}
	} else {
		timestamp = fmt.Sprintf("%-19s  ", cells.time)
		outcome = fmt.Sprintf("%-7s  %-18s  ", cells.outcome, console.Cell(cells.reason))
		status = fmt.Sprintf("%6s  ", cells.status)
		totals = fmt.Sprintf("%7s  %8s  %8s", cells.sent, cells.received, cells.duration)
	}
	gap := "  "
	if t.width > 0 && len(timestamp+outcome+status+totals+gap+cells.request+trailingReason) > t.width {
		gap = "\n" + strings.Repeat(" ", len(timestamp))
	}
	return styler.Apply(console.Faint, timestamp) + styler.Apply(style, outcome) + status + styler.Apply(console.Faint, totals) +
		gap + cells.request + styler.Apply(style, trailingReason)
}

var outcomeStyles = map[filter.Outcome]console.Style{
	filter.Pending: console.Yellow,
	filter.Allowed: console.Green,
	filter.Blocked: console.Red,
	filter.Refused: console.Magenta,
	filter.Failed:  console.Cyan,
}

func formatBytes(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func formatDuration(milliseconds int64) string {
	d := time.Duration(milliseconds) * time.Millisecond
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", milliseconds)
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return d.Round(time.Second).String()
	default:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
}
