package reply

import (
	"strconv"

	"github.com/sandstile/sandstile/inject/internal/model/jsonlex"
)

// MaxCount bounds each count, so that millions of counts can be added without overflow.
const MaxCount = 1 << 40

// A Kind is a kind of token, and an index into [Counts].
type Kind int

// Every token is of exactly one of these kinds.
const (
	Input Kind = iota
	Output
	CacheRead
	CacheWrite
	numKinds
)

// Counts holds a number of tokens for each [Kind]. No number is negative.
type Counts [numKinds]int64

// AllInput returns the number of input tokens, whether cached or not.
func (c Counts) AllInput() int64 { return c[Input] + c[CacheRead] + c[CacheWrite] }

func (c Counts) plus(other Counts) Counts {
	for kind := range c {
		c[kind] = min(c[kind]+other[kind], MaxCount)
	}
	return c
}

// optionalCounts are counts as an event reports them. An event may leave out any of them.
type optionalCounts struct {
	values Counts
	isSet  [numKinds]bool
}

// set parses a JSON literal, and ignores it unless it is a number.
func (c *optionalCounts) set(kind Kind, literal []byte) {
	if !jsonlex.IsNumber(literal) {
		return
	}
	n, _ := strconv.ParseFloat(string(literal), 64) // A number that is out of range becomes infinite.
	c.values[kind] = int64(min(max(n, 0), MaxCount))
	c.isSet[kind] = true
}

// add is like set, but adds to the count.
func (c *optionalCounts) add(kind Kind, literal []byte) {
	if !jsonlex.IsNumber(literal) {
		return
	}
	earlier := c.values[kind]
	c.set(kind, literal)
	c.values[kind] = min(earlier+c.values[kind], MaxCount)
}

func (c *optionalCounts) update(newer optionalCounts) {
	for kind, isSet := range newer.isSet {
		if isSet {
			c.values[kind] = newer.values[kind]
			c.isSet[kind] = true
		}
	}
}
