package launch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// placeholderFile keeps a volume from being empty. At each mount, an engine gives an empty
// volume the owner of the image's folder again.
const placeholderFile = ".sandstile-volume"

// InitVolumes gives the new volumes to the agent's user, and writes the notes into its home. It
// runs as root in a helper container, and reads the notes as JSON from stdin.
func InitVolumes(stdin io.Reader) error {
	var homeFiles map[string]notes.File
	if err := json.NewDecoder(stdin).Decode(&homeFiles); err != nil {
		return fmt.Errorf("reading the notes: %w", err)
	}
	return cmp.Or(
		initVolume(sandbox.RoleRepos, 0o755, nil),
		initVolume(sandbox.RoleStart, 0o755, nil),
		initVolume(sandbox.RoleHome, 0o755, homeFiles),
		initVolume(sandbox.RoleTemp, os.ModeSticky|0o777, nil),
	)
}

func initVolume(role sandbox.Role, mode os.FileMode, files map[string]notes.File) error {
	folder := sandbox.MountPoints[role]
	volume, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer volume.Close()
	for name, file := range files {
		if err := writeAgentFile(volume, name, file); err != nil {
			return err
		}
	}
	if err := writeAgentFile(volume, placeholderFile, notes.File{}); err != nil {
		return err
	}
	if err := os.Chown(folder, sandbox.UserID, sandbox.UserID); err != nil {
		return err
	}
	return os.Chmod(folder, mode)
}

// writeAgentFile writes a file, and gives it and its parent folders to the agent's user.
func writeAgentFile(volume *os.Root, name string, file notes.File) error {
	mode := os.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	if err := volume.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := volume.WriteFile(name, file.Content, mode); err != nil {
		return err
	}
	for ; name != "."; name = path.Dir(name) {
		if err := volume.Lchown(name, sandbox.UserID, sandbox.UserID); err != nil {
			return err
		}
	}
	return nil
}
