package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ErrNotServing means that no server is ready on a state folder.
var ErrNotServing = errors.New("no serve is running")

// ServerInfo is the content of serving.json, which a running server writes for the other commands.
type ServerInfo struct {
	PID      int    `json:"pid"`
	AdminURL string `json:"admin_url"`
	// TokenFile is the file from which the server last read the admin token.
	TokenFile string `json:"token_file"`
	// ProxyPasswordFile is the file with the upstream proxy's password, if there is one.
	ProxyPasswordFile string `json:"proxy_password_file,omitempty"`
	// Token has the admin token's rights for as long as this server runs with that admin token.
	Token string `json:"token"`
}

// WriteServerInfo writes serving.json.
func (l *Lock) WriteServerInfo(info ServerInfo) error {
	content, _ := json.Marshal(info) // Encoding strings and numbers cannot fail.
	return l.writeFile(serverInfoFile, append(content, '\n'))
}

// RemoveServerInfo removes serving.json. A server that does not shut down cleanly leaves the file behind.
func (l *Lock) RemoveServerInfo() error {
	if l.Check() != nil {
		return nil //nolint:nilerr // The file at that path may belong to another server.
	}
	if err := os.Remove(l.folder.path(serverInfoFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RunningServer returns the details of the server that has locked the folder, or [ErrNotServing]. It ignores a
// file that a crash left, because another program may have that port by now and must not get the token.
func (f Folder) RunningServer() (ServerInfo, error) {
	locked, err := f.isLocked()
	if err != nil {
		return ServerInfo{}, err
	}
	info, err := f.readServerInfo()
	if !locked || errors.Is(err, fs.ErrNotExist) {
		return ServerInfo{}, fmt.Errorf("%w on the state folder %s", ErrNotServing, f)
	}
	return info, err
}

// HadUncleanShutdown reports whether the folder is not locked and its last server did not shut down cleanly.
func (f Folder) HadUncleanShutdown() bool {
	_, err := f.readServerInfo()
	return err == nil && f.CheckUnlocked() == nil
}

func (f Folder) readServerInfo() (info ServerInfo, err error) {
	content, err := os.ReadFile(f.path(serverInfoFile))
	if err == nil {
		err = json.Unmarshal(content, &info)
	}
	return info, err
}
