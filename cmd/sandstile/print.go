package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/sandstile/sandstile/internal/agent/environment"

	"github.com/spf13/cobra"
)

func addJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON, one object a line")
}

// say prints a message, as opposed to a result.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}

func warn(warnings []string) {
	for _, warning := range warnings {
		say("Warning: %s.", warning)
	}
}

func printJSON[T any](item T) error { return json.NewEncoder(os.Stdout).Encode(item) }

// A listing prints items as a table or as JSON.
type listing[T any] struct {
	header []string
	row    func(T) []string
	empty  string // said in place of a table with no rows
}

func (l listing[T]) print(items []T, asJSON bool) error {
	if asJSON {
		for _, item := range items {
			if err := printJSON(item); err != nil {
				return err
			}
		}
		return nil
	}
	if len(items) == 0 {
		say("%s", l.empty)
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(l.header, "\t"))
	for _, item := range items {
		cells := l.row(item)
		for i := range cells {
			cells[i] = cell(cells[i])
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// cell is printable, with a dash for nothing so that columns can be counted.
func cell(text string) string {
	if text == "" {
		return "-"
	}
	return printable(text)
}

// printable spells out whatever a terminal would act on, or not show.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-]+$`)

// shellWord returns text as one word of a POSIX shell, quoted if it needs to be.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return environment.ShellQuoted(text)
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func each[T any](items []T, describe func(T) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, describe(item))
	}
	return lines
}
