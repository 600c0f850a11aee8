package patch

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// idleTimeout is how long a stored proposal is kept after it was last read.
	idleTimeout = 30 * time.Minute
	// maxStored limits the number of stored proposals, each of which has scratch repositories on disk. The proposals for
	// Show are counted separately, so that refreshing a page never evicts a proposal that waits for consent.
	maxStored = 4
)

// A ProposalStore keeps the proposals that the API has returned, until they are executed or expire. It is safe for
// concurrent use, and the zero value is empty.
type ProposalStore struct {
	mu      sync.Mutex
	entries []storedProposal // oldest first
}

type storedProposal struct {
	id, session string
	proposal    *Proposal
	expiry      *time.Timer
}

// Add takes ownership of a session's proposal, and returns an ID for it. It may evict the oldest proposal.
func (s *ProposalStore) Add(session string, p *Proposal) (id string) {
	id = strings.ToLower(rand.Text())
	expire := func() {
		if s.Take(session, id) != nil {
			p.Close()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var sameGroup []int
	for i, entry := range s.entries {
		if (entry.proposal.Action == Show) == (p.Action == Show) {
			sameGroup = append(sameGroup, i)
		}
	}
	if len(sameGroup) == maxStored {
		s.remove(sameGroup[0]).Close()
	}
	s.entries = append(s.entries, storedProposal{id, session, p, time.AfterFunc(idleTimeout, expire)})
	return id
}

// Peek returns a proposal for use with [Proposal.ReadDiff], or nil. The proposal stays stored, and its timeout starts again.
func (s *ProposalStore) Peek(session, id string) *Proposal {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.index(session, id)
	if i < 0 {
		return nil
	}
	s.entries[i].expiry.Reset(idleTimeout)
	return s.entries[i].proposal
}

// Take removes a proposal and returns it, or returns nil. So only one caller gets each proposal, and that caller must close it.
func (s *ProposalStore) Take(session, id string) *Proposal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(session, id); i >= 0 {
		return s.remove(i)
	}
	return nil
}

// Drop removes and closes all proposals of a session.
func (s *ProposalStore) Drop(session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Going backwards, a removal shifts only the entries that have already been visited.
	for i, entry := range slices.Backward(s.entries) {
		if entry.session == session {
			s.remove(i).Close()
		}
	}
}

// Close removes and closes all proposals.
func (s *ProposalStore) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.entries) > 0 {
		s.remove(0).Close()
	}
	return nil
}

func (s *ProposalStore) index(session, id string) int {
	return slices.IndexFunc(s.entries, func(entry storedProposal) bool { return entry.session == session && entry.id == id })
}

func (s *ProposalStore) remove(i int) *Proposal {
	entry := s.entries[i]
	entry.expiry.Stop()
	s.entries = slices.Delete(s.entries, i, i+1)
	return entry.proposal
}
