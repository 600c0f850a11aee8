package limits

import "sync"

// A Reservation is memory that a session has taken for one purpose. It can grow, and is released
// all at once.
type Reservation struct {
	session *Session

	mu       sync.Mutex
	size     int64
	released bool
	err      error
}

// Reserve returns a reservation of cost bytes, or an [*Error].
func (s *Session) Reserve(cost int) (*Reservation, error) {
	if err := s.Take(int64(cost)); err != nil {
		return nil, err
	}
	return &Reservation{session: s, size: int64(cost)}, nil
}

// EmptyReservation returns a reservation that has no memory yet.
func (s *Session) EmptyReservation() *Reservation { return &Reservation{session: s} }

// Add reserves cost more bytes, or fails with an [*Error]. After a release it does nothing.
func (r *Reservation) Add(cost int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released || cost == 0 {
		return nil
	}
	if err := r.session.Take(int64(cost)); err != nil {
		r.err = err
		return err
	}
	r.size += int64(cost)
	return nil
}

// AddOptional reserves cost more bytes only if the session then uses at most that percentage of
// its memory. It reports whether it did.
func (r *Reservation) AddOptional(cost, percent int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released || !r.session.memory.TakeOptional(cost, percent) {
		return false
	}
	r.size += cost
	return true
}

// Err returns the last error of [Reservation.Add], which a parser in between may have swallowed.
func (r *Reservation) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Release gives the memory back. It may be called more than once, and on nil.
func (r *Reservation) Release() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session.memory.Give(r.size)
	r.size, r.released = 0, true
}
