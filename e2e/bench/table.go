//go:build e2e && linux

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

type cell struct {
	work       *work
	row        *row
	contestant *contestant
}

// results has each cell's figures, one for each round.
type results map[cell][]float64

func (r results) add(w *work, c *contestant, got figures) {
	for _, row := range w.rows {
		r[cell{w, row, c}] = append(r[cell{w, row, c}], got[row])
	}
}

// A line is one row's figures. A contestant that has none is absent.
type line struct {
	*row
	figures map[*contestant][]float64
}

func (r results) line(w *work, row *row) line {
	l := line{row, map[*contestant][]float64{}}
	var floor float64
	if row.overNoProxy {
		i := slices.IndexFunc(w.contestants, func(c *contestant) bool { return c.kind == noProxy })
		if i < 0 {
			return l
		}
		floor = median(r[cell{w, row, w.contestants[i]}])
	}
	for _, c := range w.contestants {
		if row.ofProxy && c.kind == noProxy {
			continue
		}
		for _, figure := range r[cell{w, row, c}] {
			l.figures[c] = append(l.figures[c], figure-floor)
		}
	}
	return l
}

// medianOf returns that of the contestant of a kind.
func (l line) medianOf(k kind) (_ float64, found bool) {
	for c, figures := range l.figures {
		if c.kind == k {
			return median(figures), true
		}
	}
	return 0, false
}

func (r *row) reaches(figure, bound float64) bool {
	return figure == bound || (figure > bound) == r.more
}

// spread is a contestant's median, with its least and its most.
func (l line) spread(c *contestant) string {
	switch figures := l.figures[c]; len(figures) {
	case 0:
		return ""
	case 1:
		return l.format(figures[0])
	default:
		return fmt.Sprintf("%s (%s to %s)", l.format(median(figures)), l.format(slices.Min(figures)), l.format(slices.Max(figures)))
	}
}

// ratio is Sandstile's median over another's.
func (l line) ratio(k kind) string {
	ours, measured := l.medianOf(sandstileKind)
	if theirs, _ := l.medianOf(k); measured && theirs > 0 {
		return fmt.Sprintf("%.2f", ours/theirs)
	}
	return ""
}

func (l line) verdict() string {
	ours, measured := l.medianOf(sandstileKind)
	switch {
	case l.must.timesSquid != 0:
		squid, compared := l.medianOf(squidKind)
		return judge(fmt.Sprintf("%s %g × Squid", l.sign(), l.must.timesSquid), measured && compared, l.reaches(ours, l.must.timesSquid*squid))
	case l.must.figure != 0:
		return judge(fmt.Sprintf("%s %g", l.sign(), l.must.figure), measured, l.reaches(l.round(ours), l.must.figure))
	default:
		return ""
	}
}

func judge(demand string, measured, met bool) string {
	switch {
	case !measured:
		return demand
	case met:
		return demand + ": met"
	default:
		return demand + ": **missed**"
	}
}

func (r *row) sign() string {
	if r.more {
		return "≥"
	}
	return "≤"
}

func (r *row) round(figure float64) float64 {
	scale := math.Pow10(r.decimals)
	return math.Round(figure*scale) / scale
}

func (r *row) format(figure float64) string {
	return humanize.FormatFloat("#,###."+strings.Repeat("#", r.decimals), figure)
}

// summary is one trial's figures, to show progress.
func (w *work) summary(got figures) string {
	var parts []string
	for _, row := range w.rows {
		if !row.overNoProxy && got[row] != 0 {
			parts = append(parts, row.format(got[row])+" "+row.unit)
		}
	}
	return strings.Join(parts, "; ")
}

func (r results) print(out io.Writer, works []*work) {
	var peers, scales []*work
	for _, w := range works {
		if w.scales {
			scales = append(scales, w)
		} else {
			peers = append(peers, w)
		}
	}
	r.printPeers(out, peers)
	r.printScales(out, scales)
}

func (r results) printPeers(out io.Writer, works []*work) {
	var columns []*contestant
	for _, k := range kinds {
		for _, w := range works {
			for _, c := range w.contestants {
				if c.kind == k && !slices.Contains(columns, c) {
					columns = append(columns, c)
				}
			}
		}
	}
	header := []string{"Work"}
	for _, c := range columns {
		header = append(header, c.name)
	}
	table := [][]string{append(header, "× Squid", "× Squid with workers", "× tinyproxy", "× no proxy", "Must")}
	for _, w := range works {
		for _, row := range w.rows {
			l, cells := r.line(w, row), []string{w.title + ": " + row.unit}
			for _, c := range columns {
				cells = append(cells, l.spread(c))
			}
			if len(l.figures) > 0 {
				table = append(table, append(cells, l.ratio(squidKind), l.ratio(squidsKind), l.ratio(tinyproxyKind), l.ratio(noProxy), l.verdict()))
			}
		}
	}
	printMarkdown(out, table)
}

func (r results) printScales(out io.Writer, works []*work) {
	table := [][]string{{"Work", "Sandstile with", "Figure", "× the first", "Must"}}
	for _, w := range works {
		for _, row := range w.rows {
			l, title, first := r.line(w, row), w.title+": "+row.unit, w.contestants[0]
			table = append(table, []string{title, first.name, l.spread(first), "", ""})
			for _, c := range w.contestants[1:] {
				ratio, least := median(l.figures[c])/median(l.figures[first]), 1-scaleTolerance
				table = append(table, []string{"", c.name, l.spread(c), fmt.Sprintf("%.2f", ratio), judge(fmt.Sprint("≥ ", least), true, ratio >= least)})
			}
		}
	}
	printMarkdown(out, table)
}

// printMarkdown prints a table whose first row is its header, if it has any other.
func printMarkdown(out io.Writer, table [][]string) {
	if len(table) == 1 {
		return
	}
	for _, cells := range slices.Insert(table, 1, slices.Repeat([]string{"---"}, len(table[0]))) {
		fmt.Fprintln(out, "|", strings.Join(cells, " | "), "|")
	}
	fmt.Fprintln(out)
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
