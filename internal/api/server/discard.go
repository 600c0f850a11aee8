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
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/server/session"
)

type discardInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Tag     string `query:"tag" doc:"An inventory's. If the work is no longer that, the sandbox ends but nothing is deleted, and the answer is 409"`
}

func (s *server) addDiscardRoutes() {
	route(s, operation("get-inventory", http.MethodGet, sandboxPath+"/inventory", "Count the work that a discard would delete"),
		func(ctx context.Context, in *sessionPath) (*body[api.Inventory], error) {
			return one(s.inventory(ctx, in.Session))
		})
	route(s, operation("discard-sandbox", http.MethodDelete, sandboxPath, "End a session, and delete its sandbox, changes and conversation"),
		func(ctx context.Context, in *discardInput) (*struct{}, error) {
			return nil, s.discard(ctx, in.Session, in.Tag)
		})
}

func (s *server) inventory(ctx context.Context, name string) (api.Inventory, error) {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return api.Inventory{}, err
	}
	changes, stale, err := s.Sandboxes.Changes(ctx, of.ID)
	if of.Kept && errors.Is(err, session.ErrConflict) { // nothing is stored, which must not keep it from being discarded
		return takeInventory(nil, err), nil
	} else if err != nil {
		return api.Inventory{}, err
	}
	defer changes.Close()
	inventory := takeInventory(changes, stale)
	if stale != nil { // and asking for more would only try to store them once more
		return inventory, nil
	}
	kept, err := s.Sandboxes.Kept(ctx, of.ID)
	addVolumes(&inventory, kept.LeftOut)
	return inventory, err
}

// addVolumes names those that are kept for files which could not be stored, by an earlier sandbox too.
func addVolumes(v *api.Inventory, leftOut []repo.LeftOut) {
	named := map[string]bool{"": true}
	for _, left := range leftOut {
		if !named[left.Volume] {
			named[left.Volume], v.Items = true, append(v.Items, fmt.Sprintf("the volume %s, which has %s", left.Volume, left.Path))
		}
	}
}

// takeInventory names what it cannot count as an item too. Changes is nil if none are stored, and unknown then says why.
func takeInventory(changes io.Reader, unknown error) api.Inventory {
	inventory, tag := api.Inventory{Items: []string{}}, sha256.New()
	if changes != nil {
		unknown = cmp.Or(unknown, countChanges(&inventory, changes, tag))
	}
	if unknown != nil {
		inventory.Items = append(inventory.Items, "whatever else the sandbox has, which cannot be counted: "+unknown.Error())
	}
	fmt.Fprintln(tag, unknown != nil)
	inventory.Tag = hex.EncodeToString(tag.Sum(nil)[:16])
	return inventory
}

// countChanges counts the changes, and writes all that tells them from others to tag.
func countChanges(v *api.Inventory, stored io.Reader, tag io.Writer) error {
	for changes, err := range repo.Read(stored) {
		if err != nil {
			return err
		}
		fmt.Fprintln(tag, changes.Name, changes.Parents, changes.Size)
		files, err := patch.CountFiles(io.TeeReader(changes.Patch, tag))
		if err != nil {
			return err
		}
		if v.Files += files; files > 0 {
			v.Items = append(v.Items, fmt.Sprintf("%s: the changes to %s", changes.Name, english.Plural(files, "file", "")))
		} else if len(changes.Parents) > 0 {
			v.Items = append(v.Items, changes.Name+": a merge that changes no file")
		}
		for _, other := range changes.Rest.Others {
			fmt.Fprintf(tag, "%q %q\n", other.Text, other.ID)
			v.Items = append(v.Items, changes.Name+": "+other.Text)
		}
		for _, left := range changes.Rest.LeftOut {
			fmt.Fprintf(tag, "%q %d\n", left.Path, left.More)
			item := left.Path + ", which could not be stored"
			if left.More > 0 {
				item += ", and " + english.Plural(left.More, "more such file", "")
			}
			v.Items = append(v.Items, item)
		}
	}
	return nil
}

// discard also deletes every copy of the changes that serve or a command has made to check them.
func (s *server) discard(ctx context.Context, name, tag string) error {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return err
	}
	var agree func(io.Reader, error) error
	if tag != "" {
		agree = func(changes io.Reader, stale error) error {
			if takeInventory(changes, stale).Tag != tag {
				return conflict(errors.New("nothing was discarded, since the sandbox's work has changed after it was counted; the sandbox has ended, and its changes are kept"))
			}
			return nil
		}
	}
	if err := s.Sandboxes.Discard(ctx, of.ID, agree); err != nil {
		return err
	}
	s.Proposals.Drop(of.ID)
	if err := s.Scratch.RemoveOwned(of.ID); err != nil {
		return fmt.Errorf("the changes are discarded, but a copy of them is left: %w", err)
	}
	return nil
}
