package console

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// A Table describes how to print a list of items.
type Table[T any] struct {
	Header []string
	// Row returns an item's cells, which Print escapes.
	Row func(T) []string
	// Empty is the message that is printed in place of a table with no rows.
	Empty string
}

// Print prints the items in aligned columns, or as one JSON object per line.
func (t Table[T]) Print(c *Console, items []T) error {
	if c.JSON {
		for _, item := range items {
			if err := c.PrintJSON(item); err != nil {
				return err
			}
		}
		return nil
	}
	if len(items) == 0 {
		c.Messagef("%s", t.Empty)
		return nil
	}
	columns := tabwriter.NewWriter(c.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, strings.Join(t.Header, "\t"))
	for _, item := range items {
		cells := t.Row(item)
		for i := range cells {
			cells[i] = Cell(cells[i])
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	return columns.Flush()
}
