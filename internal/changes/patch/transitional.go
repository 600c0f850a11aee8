package patch

import (
	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// These types forward to the packages diffview and secrets.
type (
	// File is [diffview.File].
	File = diffview.File
	// DiffPage is [diffview.DiffPage].
	DiffPage = diffview.DiffPage
	// Secrets is [secrets.CredentialFinder].
	Secrets = secrets.CredentialFinder
)

// These variables forward to the packages diffview and patchfile.
var (
	ErrNoSuchDiff = diffview.ErrNoSuchDiff
	CountFiles    = patchfile.CountFiles
)
