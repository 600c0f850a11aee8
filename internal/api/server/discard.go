package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/dustin/go-humanize/english"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
	"github.com/sandstile/sandstile/internal/server/session"
)

type discardInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Tag     string `query:"tag" doc:"The tag of an inventory. If the work has changed since that inventory, the sandbox ends, nothing is deleted, and the status is 409"`
}

// addDiscardRoutes adds the two steps of a discard. A client shows the inventory to the user
// and then passes its tag to the discard, so that only work that the user saw is deleted.
func (s *server) addDiscardRoutes() {
	register(s, operation("get-inventory", http.MethodGet, sandboxPath+"/inventory", "List the work that discarding a sandbox would delete"),
		func(ctx context.Context, in *sessionPath) (*jsonBody[api.Inventory], error) {
			return respond(s.inventory(ctx, in.Session))
		})
	register(s, operation("discard-sandbox", http.MethodDelete, sandboxPath, "End a session and delete its sandbox, changes and conversation"),
		func(ctx context.Context, in *discardInput) (*struct{}, error) {
			return nil, s.discard(ctx, in.Session, in.Tag)
		})
}

func (s *server) inventory(ctx context.Context, name string) (api.Inventory, error) {
	found, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return api.Inventory{}, err
	}
	changes, stale, err := s.Sandboxes.Changes(ctx, found.ID)
	if found.Kept && errors.Is(err, session.ErrConflict) {
		// No changes are stored, but the user must still be able to discard the sandbox.
		return newInventory(nil, err), nil
	}
	if err != nil {
		return api.Inventory{}, err
	}
	defer changes.Close()
	inventory := newInventory(changes, stale)
	if stale != nil {
		// Storing the changes has just failed, and the call below would only try it again.
		return inventory, nil
	}
	kept, err := s.Sandboxes.StoredSandbox(ctx, found.ID)
	addVolumes(&inventory, kept.LeftOut)
	return inventory, err
}

// addVolumes adds an item for each volume that is kept because it holds files that could not
// be stored. Such a volume may come from an earlier sandbox of the session.
func addVolumes(inventory *api.Inventory, leftOut []archive.LeftOut) {
	listed := map[string]bool{}
	for _, file := range leftOut {
		if file.Volume != "" && !listed[file.Volume] {
			listed[file.Volume] = true
			inventory.Items = append(inventory.Items, fmt.Sprintf("the volume %s, which has %s", file.Volume, file.Path))
		}
	}
}

// newInventory lists the work in a sandbox's stored changes, which are nil if there are none.
// If the changes are missing or out of date, incomplete gives the reason. Work that cannot
// be counted becomes an item too, so the user is warned about it.
func newInventory(changes io.Reader, incomplete error) api.Inventory {
	inventory := api.Inventory{Items: []string{}}
	hash := sha256.New()
	if changes != nil {
		err := addChanges(&inventory, changes, hash)
		incomplete = cmp.Or(incomplete, err)
	}
	if incomplete != nil {
		inventory.Items = append(inventory.Items, "whatever else the sandbox has, which cannot be counted: "+incomplete.Error())
	}
	fmt.Fprintln(hash, incomplete != nil)
	inventory.Tag = hex.EncodeToString(hash.Sum(nil)[:16])
	return inventory
}

// addChanges adds the stored changes of each repository to the inventory, and writes
// everything that identifies them to hash.
func addChanges(inventory *api.Inventory, stored io.Reader, hash io.Writer) error {
	for changes, err := range archive.Read(stored) {
		if err != nil {
			return err
		}
		fmt.Fprintln(hash, changes.Name, changes.Parents, changes.Size)
		files, err := patchfile.CountFiles(io.TeeReader(changes.Patch, hash))
		if err != nil {
			return err
		}
		inventory.Files += files
		if files > 0 {
			inventory.Items = append(inventory.Items, fmt.Sprintf("%s: the changes to %s", changes.Name, english.Plural(files, "file", "")))
		} else if len(changes.Parents) > 0 {
			inventory.Items = append(inventory.Items, changes.Name+": a merge that changes no file")
		}
		for _, other := range changes.Remainder.Others {
			fmt.Fprintf(hash, "%q %q\n", other.Text, other.ID)
			inventory.Items = append(inventory.Items, changes.Name+": "+other.Text)
		}
		for _, file := range changes.Remainder.LeftOut {
			fmt.Fprintf(hash, "%q %d\n", file.Path, file.More)
			item := file.Path + ", which could not be stored"
			if file.More > 0 {
				item += ", and " + english.Plural(file.More, "more such file", "")
			}
			inventory.Items = append(inventory.Items, item)
		}
	}
	return nil
}

// discard deletes a session's sandbox and changes, including the temporary copies that the
// server or a command made in order to check them. If tag is not empty, it deletes nothing
// unless the work still has that tag.
func (s *server) discard(ctx context.Context, name, tag string) error {
	found, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return err
	}
	var checkTag func(io.Reader, error) error
	if tag != "" {
		checkTag = func(changes io.Reader, stale error) error {
			if newInventory(changes, stale).Tag != tag {
				return session.Errorf(session.ErrConflict,
					"nothing was discarded, since the sandbox's work has changed after it was counted; the sandbox has ended, and its changes are kept")
			}
			return nil
		}
	}
	if err := s.Sandboxes.Discard(ctx, found.ID, checkTag); err != nil {
		return err
	}
	s.Proposals.Drop(found.ID)
	if err := s.Scratch.RemoveOwned(found.ID); err != nil {
		return fmt.Errorf("the changes are discarded, but a copy of them is left: %w", err)
	}
	return nil
}
