package patch

import (
	"cmp"
	"strings"
)

// A Result is what a push has done in one repository.
type Result struct {
	Name, Text, Link string
	Failure          string // why the rest was not done
}

func resultOf(name string, done []Outcome, failure error) Result {
	r := Result{Name: name}
	var texts []string
	for _, outcome := range done {
		texts, r.Link = append(texts, strings.TrimPrefix(outcome.Text, name+": ")), cmp.Or(outcome.Link, r.Link)
	}
	if r.Text = strings.Join(texts, " "); failure != nil {
		r.Failure = failure.Error()
	}
	return r
}

// Results returns one for each repository that a push has tried to send, or that the check refuses.
func (p *Proposal) Results() []Result {
	results := p.results
	for _, part := range p.parts {
		if len(part.Refused) == 0 {
			continue
		}
		failure := "nothing was pushed, since the check refuses " + part.Refused[0].String()
		if more := len(part.Refused) - 1; more > 0 {
			failure += "; and " + counted(more, "other")
		}
		results = append(results, Result{Name: part.Name, Failure: failure})
	}
	return results
}
