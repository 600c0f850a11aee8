package admin

import (
	"context"
	"fmt"
)

// discard also deletes every copy of the changes that serve or a command has made to check them.
func (s *server) discard(ctx context.Context, name string) error {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return err
	}
	if err := s.Sandboxes.Discard(ctx, of.ID); err != nil {
		return err
	}
	s.Proposals.Drop(of.ID)
	if err := s.Scratch.RemoveOwned(of.ID); err != nil {
		return fmt.Errorf("the changes are discarded, but a copy of them is left: %w", err)
	}
	return nil
}
