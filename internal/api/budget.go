package api

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// maxBudget is the largest integer that every JSON parser represents exactly.
const maxBudget = 1<<53 - 1

var (
	budgetPattern   = regexp.MustCompile(`^(\d{1,16}(?:\.\d{1,9})?) ?([kmbg]?)$`)
	suffixExponents = map[string]string{"k": "e3", "m": "e6", "b": "e9", "g": "e9"}
)

// ParseBudget parses a number of tokens, such as 500000, 500k or 1.5M. It returns a pointer
// because the wire types use nil for a budget that is not set.
func ParseBudget(s string) (*int64, error) {
	invalid := fmt.Errorf("%+.40q is no number of tokens: write one like 500000, 500k or 1.5M", s)
	normalized := strings.ToLower(strings.ReplaceAll(strings.TrimSpace(s), "_", ""))
	match := budgetPattern.FindStringSubmatch(normalized)
	if match == nil {
		return nil, invalid
	}
	number, suffix := match[1], match[2]
	// A point without a suffix is ambiguous: 2.000 means two thousand in many countries.
	if suffix == "" && strings.Contains(number, ".") {
		return nil, invalid
	}
	tokens, _ := new(big.Rat).SetString(number + suffixExponents[suffix])
	if !tokens.IsInt() || tokens.Cmp(big.NewRat(maxBudget, 1)) > 0 {
		return nil, invalid
	}
	return new(tokens.Num().Int64()), nil
}
