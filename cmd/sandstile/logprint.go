package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

// A stage is how far a request has come.
type stage int

const (
	held stage = iota
	open
	over
)

func stageOf(r api.Record) stage {
	switch {
	case !r.Open:
		return over
	case r.Outcome == filter.Pending:
		return held
	}
	return open
}

// A logPrinter prints each stage of each record once, though it may be given one
// twice or late. It relies on records first appearing in the order of their ids.
type logPrinter struct {
	format     format
	table      *logTable
	selection  api.Selection
	printed    bool
	newest     int64
	unfinished map[int64]stage
	explained  map[string]bool // details that have been printed
}

// catchUp prints what has changed in the list since the printer last saw it.
func (p *logPrinter) catchUp(ctx context.Context, serve *client.Client, session string, following bool) error {
	settled := p.newest
	for id := range p.unfinished {
		settled = min(settled, id-1)
	}
	asked := p.selection
	if following {
		asked.Outcome = "" // a record that is open may get it later, and must be known by then
	}
	for record, err := range serve.Records(ctx, session, asked, settled) {
		if err == nil {
			err = p.print(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isNews reports whether r has come further than it was last seen to, and notes that.
func (p *logPrinter) isNews(r api.Record) bool {
	if seen, ok := p.unfinished[r.ID]; r.ID <= p.newest && (!ok || stageOf(r) <= seen) {
		return false
	}
	p.newest = max(p.newest, r.ID)
	if r.Open {
		p.unfinished[r.ID] = stageOf(r)
	} else {
		delete(p.unfinished, r.ID)
	}
	return true
}

func (p *logPrinter) print(r api.Record) error {
	if !p.isNews(r) || !p.selection.Has(r) {
		return nil
	}
	first := !p.printed
	switch p.printed = true; {
	case p.format.json:
		return printJSON(r)
	case p.format.csv:
		return printCSV(recordCells(r))
	case first:
		fmt.Println(p.table.header())
	}
	_, err := fmt.Println(p.table.row(r))
	p.explain(r)
	return err
}

// explain prints, once, a detail that says what to change in the configuration or a
// sign-in. For every other reason the row says enough.
func (p *logPrinter) explain(r api.Record) {
	const remembered = 1000 // a sandbox can make any number
	hasAdvice := r.Reason == filter.CredentialError || r.Reason == filter.RouteNotListed && strings.Contains(r.Detail, "routes: [")
	if !hasAdvice || p.explained[r.Detail] {
		return
	}
	if len(p.explained) == remembered {
		clear(p.explained)
	}
	p.explained[r.Detail] = true
	fmt.Printf("  ^ %s\n", printable(r.Detail))
}

func describeRequest(r api.Record) string {
	var scheme string
	var usualPort uint16
	switch {
	case r.Method == http.MethodConnect:
	case r.Kind == filter.KindHTTP:
		scheme, usualPort = "http://", 80
	default:
		scheme, usualPort = "https://", 443
	}
	target := r.Host
	if r.Port != 0 {
		target = strings.TrimSuffix(net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))), fmt.Sprint(":", usualPort))
	}
	text := r.Method + " " + scheme + target + r.Path
	if r.Credential != "" {
		text += "  [credential " + r.Credential + "]"
	}
	if r.FetchedBy != "" {
		text += "  [for " + r.FetchedBy + " to fetch]"
	}
	if r.Usage != nil && !r.Open {
		text += "  [" + strings.TrimSpace(r.Model+" "+tokens(*r.Usage)) + " tokens]"
	}
	if strings.HasPrefix(r.NeededRule, "tool:") {
		text += "  [needs " + r.NeededRule + "]"
	}
	return printable(text)
}

func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func elapsed(milliseconds int64) string {
	d := time.Duration(milliseconds) * time.Millisecond
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", milliseconds)
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
