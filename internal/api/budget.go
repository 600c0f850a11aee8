package api

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// maxBudget is the largest that JSON's readers all keep exact.
const maxBudget = 1<<53 - 1

var tokenCount = regexp.MustCompile(`^(\d{1,16}(?:\.\d{1,9})?) ?([kmbg]?)$`)

// ParseBudget reads a number of tokens, like 500000, 500k or 1.5M.
func ParseBudget(s string) (*int64, error) {
	if match := tokenCount.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(strings.TrimSpace(s), "_", ""))); match != nil {
		n, _ := new(big.Rat).SetString(match[1] + map[string]string{"k": "e3", "m": "e6", "b": "e9", "g": "e9"}[match[2]])
		// 2.000 is two thousand in many countries.
		if n.IsInt() && (match[2] != "" || !strings.Contains(s, ".")) && n.Cmp(big.NewRat(maxBudget, 1)) <= 0 {
			return new(n.Num().Int64()), nil
		}
	}
	return nil, fmt.Errorf("%+.40q is no number of tokens: write one like 500000, 500k or 1.5M", s)
}
