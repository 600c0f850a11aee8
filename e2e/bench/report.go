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

// A cell identifies one value of a table.
type cell struct {
	workload *workload
	metric   *metric
	subject  *subject
}

// results holds the values of each cell, one for each round.
type results map[cell][]float64

func (r results) add(wl *workload, subj *subject, got measurements) {
	for _, m := range wl.metrics {
		r[cell{wl, m, subj}] = append(r[cell{wl, m, subj}], got[m])
	}
}

// A tableRow holds the values of one metric. A subject that has none is absent from the map.
type tableRow struct {
	*metric
	values map[*subject][]float64
}

func (r results) tableRow(wl *workload, m *metric) tableRow {
	row := tableRow{m, map[*subject][]float64{}}
	var baseline float64
	if m.subtractNoProxy {
		i := slices.IndexFunc(wl.subjects, func(subj *subject) bool { return subj.kind == kindNone })
		if i < 0 {
			return row
		}
		baseline = median(r[cell{wl, m, wl.subjects[i]}])
	}
	for _, subj := range wl.subjects {
		if m.proxyOnly && subj.kind == kindNone {
			continue
		}
		for _, value := range r[cell{wl, m, subj}] {
			row.values[subj] = append(row.values[subj], value-baseline)
		}
	}
	return row
}

// medianOf returns the median of the subject of the given kind.
func (row tableRow) medianOf(k proxyKind) (_ float64, found bool) {
	for subj, values := range row.values {
		if subj.kind == k {
			return median(values), true
		}
	}
	return 0, false
}

// meets reports whether value is at least as good as bound.
func (m *metric) meets(value, bound float64) bool {
	if m.higherIsBetter {
		return value >= bound
	}
	return value <= bound
}

// formatRange returns a subject's median, followed by its minimum and maximum.
func (row tableRow) formatRange(subj *subject) string {
	switch values := row.values[subj]; len(values) {
	case 0:
		return ""
	case 1:
		return row.format(values[0])
	default:
		return fmt.Sprintf("%s (%s to %s)", row.format(median(values)), row.format(slices.Min(values)), row.format(slices.Max(values)))
	}
}

// ratio returns Sandstile's median divided by the median of another kind, or "" if either is missing.
func (row tableRow) ratio(k proxyKind) string {
	ours, measured := row.medianOf(kindSandstile)
	if theirs, _ := row.medianOf(k); measured && theirs > 0 {
		return fmt.Sprintf("%.2f", ours/theirs)
	}
	return ""
}

// verdict returns the metric's target and whether Sandstile met it, or "" if there is no target.
func (row tableRow) verdict() string {
	ours, measured := row.medianOf(kindSandstile)
	switch {
	case row.target.timesSquid != 0:
		squid, compared := row.medianOf(kindSquid)
		return formatVerdict(fmt.Sprintf("%s %g × Squid", row.comparisonSign(), row.target.timesSquid), measured && compared, row.meets(ours, row.target.timesSquid*squid))
	case row.target.absolute != 0:
		return formatVerdict(fmt.Sprintf("%s %g", row.comparisonSign(), row.target.absolute), measured, row.meets(row.round(ours), row.target.absolute))
	default:
		return ""
	}
}

func formatVerdict(goal string, measured, met bool) string {
	switch {
	case !measured:
		return goal
	case met:
		return goal + ": met"
	default:
		return goal + ": **missed**"
	}
}

func (m *metric) comparisonSign() string {
	if m.higherIsBetter {
		return "≥"
	}
	return "≤"
}

func (m *metric) round(value float64) float64 {
	scale := math.Pow10(m.decimals)
	return math.Round(value*scale) / scale
}

func (m *metric) format(value float64) string {
	return humanize.FormatFloat("#,###."+strings.Repeat("#", m.decimals), value)
}

// summary formats the values of one trial for the progress output.
func (wl *workload) summary(got measurements) string {
	var parts []string
	for _, m := range wl.metrics {
		if !m.subtractNoProxy && got[m] != 0 {
			parts = append(parts, m.format(got[m])+" "+m.unit)
		}
	}
	return strings.Join(parts, "; ")
}

// print prints the table that compares the proxies, and the one that compares sizes of Sandstile.
func (r results) print(out io.Writer, workloads []*workload) {
	var proxyWorkloads, sizeWorkloads []*workload
	for _, wl := range workloads {
		if wl.comparesSizes {
			sizeWorkloads = append(sizeWorkloads, wl)
		} else {
			proxyWorkloads = append(proxyWorkloads, wl)
		}
	}
	r.printProxyTable(out, proxyWorkloads)
	r.printSizeTable(out, sizeWorkloads)
}

func (r results) printProxyTable(out io.Writer, workloads []*workload) {
	var columns []*subject
	for _, k := range allKinds {
		for _, wl := range workloads {
			for _, subj := range wl.subjects {
				if subj.kind == k && !slices.Contains(columns, subj) {
					columns = append(columns, subj)
				}
			}
		}
	}
	header := []string{"Work"}
	for _, subj := range columns {
		header = append(header, subj.name)
	}
	table := [][]string{append(header, "× Squid", "× Squid with workers", "× tinyproxy", "× no proxy", "Target")}
	for _, wl := range workloads {
		for _, m := range wl.metrics {
			row := r.tableRow(wl, m)
			cells := []string{wl.title + ": " + m.unit}
			for _, subj := range columns {
				cells = append(cells, row.formatRange(subj))
			}
			if len(row.values) > 0 {
				table = append(table, append(cells, row.ratio(kindSquid), row.ratio(kindSquidWorkers), row.ratio(kindTinyproxy), row.ratio(kindNone), row.verdict()))
			}
		}
	}
	printMarkdown(out, table)
}

func (r results) printSizeTable(out io.Writer, workloads []*workload) {
	table := [][]string{{"Work", "Sandstile with", "Figure", "× the first", "Target"}}
	for _, wl := range workloads {
		for _, m := range wl.metrics {
			row := r.tableRow(wl, m)
			title := wl.title + ": " + m.unit
			first := wl.subjects[0]
			table = append(table, []string{title, first.name, row.formatRange(first), "", ""})
			for _, subj := range wl.subjects[1:] {
				ratio := median(row.values[subj]) / median(row.values[first])
				minRatio := 1 - scaleTolerance
				table = append(table, []string{"", subj.name, row.formatRange(subj), fmt.Sprintf("%.2f", ratio), formatVerdict(fmt.Sprint("≥ ", minRatio), true, ratio >= minRatio)})
			}
		}
	}
	printMarkdown(out, table)
}

// printMarkdown prints a table whose first row is its header. It prints nothing if that is the only row.
func printMarkdown(out io.Writer, table [][]string) {
	if len(table) == 1 {
		return
	}
	for _, cells := range slices.Insert(table, 1, slices.Repeat([]string{"---"}, len(table[0]))) {
		fmt.Fprintln(out, "|", strings.Join(cells, " | "), "|")
	}
	fmt.Fprintln(out)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
