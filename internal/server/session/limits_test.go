package session_test

import (
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A bystander is the disk accounting and the observer of a registry that serves no requests.
type bystander struct{ session.Observer }

func (bystander) Share(string) filter.DiskShare { return nil }
func (bystander) DiskUse(string) int64          { return 0 }
func (bystander) SessionOpened(api.Session)     {}
func (bystander) SessionEnded(api.Session)      {}
func (bystander) StoringFailed(error)           {}

func TestResumedSessionKeepsItsModels(t *testing.T) {
	folder := t.TempDir()
	db := assert.Must(sqlite.Open(t.Context(), filepath.Join(folder, "db"), diskreserve.New(folder)))(t)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	registry := assert.Must(session.Restore(t.Context(), db, session.Options{Disk: bystander{}, Observer: bystander{}}))(t)
	t.Cleanup(func() { assert.NoError(t, registry.Close()) })

	opened, _, err := registry.OpenSandbox(t.Context(), api.SessionSpec{Name: "shop", Models: []string{"a*"}}, api.KindSandbox)
	assert.NoError(t, err)
	assert.NoError(t, registry.End(t.Context(), opened.ID, api.EndingExited))
	assert.Must(registry.Resume(t.Context(), opened.ID, nil))(t)
	assert.Equal(t, assert.Must(registry.Live(t.Context(), "shop"))(t).Models.String(), "a*")
}
