package session

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/store"
)

// maxBudget is the largest that JSON's readers all keep exact.
const maxBudget = 1<<53 - 1

// Usage counts tokens. No token is in two of the counts.
type Usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_tokens"`
	CacheWrite int64 `json:"cache_write_tokens"`
	Estimated  bool  `json:"estimated" doc:"The provider did not report all of it"`
}

// Total returns what counts against a budget.
func (u Usage) Total() int64 { return inject.Usage(u).Total() }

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

// A Change is what can be changed about an open session.
type Change struct {
	TokenBudget *int64 `json:"token_budget" nullable:"true" minimum:"0" maximum:"9007199254740991" doc:"All that it may spend, with what it has spent; null for the configuration's"`
}

func (o *Options) budget(stored store.Session) *int64 {
	if stored.Configured {
		return cmp.Or(stored.TokenBudget, o.Default.TokenBudget, o.TokenBudget)
	}
	return cmp.Or(stored.TokenBudget, o.TokenBudget)
}

// describe has an open session's usage from its account, which is ahead of the store.
func (r *Registry) describe(stored store.Session) Session {
	if s := r.lookUp(stored.ID); s != nil {
		stored.Usage = s.live.Account.Usage()
	}
	return r.options().describe(stored)
}
