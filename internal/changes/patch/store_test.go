//go:build unix

package patch

import (
	"os"
	"testing"
)

func TestShowProposalsDoNotEvictPushProposal(t *testing.T) {
	t.Parallel()
	work := newProject(t, files{"a": "a\n"}).sandbox().write(files{"a": "new\n"}).collect()
	var store ProposalStore
	push := work.propose(Push)
	id, firstShown := store.Add("s_1", push.Proposal), store.Add("s_1", work.propose(Show).Proposal)
	for range maxStored {
		store.Add("s_2", work.propose(Show).Proposal)
	}
	store.Drop("s_2")
	if store.Peek("s_1", id) == nil || store.Peek("s_2", id) != nil || store.Peek("s_1", firstShown) != nil {
		t.Error("the push is gone, another session can read it, or the oldest of those shown is still there")
	}
	store.Drop("s_1")
	if _, err := os.Stat(push.tempDir.Path); err == nil {
		t.Error("a dropped proposal keeps its folder")
	}
}
