package model

// Usage counts tokens.
type Usage struct{ Input, Output, CacheRead, CacheWrite int64 }

// A Reply follows one reply as it is written.
type Reply struct {
	ID, Model             string
	Usage                 Usage
	Done, Failed, Started bool
}

// NewReply returns a Reply that has seen nothing.
func NewReply(p Provider) *Reply { return &Reply{} }

// Write never fails.
func (r *Reply) Write(p []byte) (int, error) { return len(p), nil }

// Estimate returns what to charge for a reply that was cut.
func (r *Reply) Estimate(request Request) Usage { return Usage{Input: request.Tokens} }
