package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/agent/environment"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/server/writeback"
)

// stateFiles keeps the state folder's files up to date with the configuration: the trust files, the
// folder's own admin token, and serving.json. It writes on its own goroutine, so that a reload takes
// effect without waiting for the disk.
type stateFiles struct {
	writer   *writeback.Writer
	lock     *state.Lock
	tokens   *apiserver.Tokens
	adminURL string
	logger   *zap.Logger

	mu      sync.Mutex
	desired *desiredState

	writtenInfo state.ServerInfo // used only by writeServerInfo, which never runs concurrently
}

// A desiredState is what one configuration wants in the state folder.
type desiredState struct {
	token             adminToken // zero for the folder's own token
	trust             environment.Trust
	proxyPasswordFile string
}

// publishStateFiles is the last step of a start. After it, the commands can find the server.
func (s *Server) publishStateFiles(context.Context) error {
	files := &stateFiles{
		lock:     s.lock,
		tokens:   s.tokens,
		adminURL: s.adminURL(),
		logger:   s.logger,
		desired:  &desiredState{s.loaded.adminToken, s.initialTrust, s.loaded.ProxyPasswordFile},
	}
	if err := files.writeServerInfo(files.desired); err != nil {
		return err
	}
	files.writer = s.startWriter("the state folder's files", files.write)
	s.stateFiles = files
	return nil
}

// setDesired puts a configured admin token in force at once. The next write does the rest.
func (f *stateFiles) setDesired(desired desiredState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// If the new token is zero, no token is accepted until the write has read the folder's own.
	if desired.token != f.desired.token {
		f.setAdminToken(desired.token.value)
	}
	f.desired = &desired
}

func (f *stateFiles) setAdminToken(token string) {
	if f.tokens.SetAdminToken(token) && token != "" {
		f.logger.Info("the admin token has changed, and every page is signed out")
	}
}

func (f *stateFiles) write() error {
	f.mu.Lock()
	desired := f.desired
	f.mu.Unlock()
	return errors.Join(f.writeServerInfo(desired), f.lock.WriteTrust(desired.trust))
}

// writeServerInfo puts the effective admin token in force, and updates serving.json.
func (f *stateFiles) writeServerInfo(desired *desiredState) error {
	token, err := effectiveToken(desired.token, f.lock)
	if err != nil {
		return err
	}
	f.mu.Lock()
	if f.desired == desired { // Otherwise a later reload has chosen the token.
		f.setAdminToken(token.value)
	}
	f.mu.Unlock()

	return f.tokens.PublishCommandToken(func(commandToken string) error {
		info := state.ServerInfo{PID: os.Getpid(), AdminURL: f.adminURL, TokenFile: token.file, Token: commandToken, ProxyPasswordFile: desired.proxyPasswordFile}
		if info == f.writtenInfo {
			return nil
		}
		if err := f.lock.WriteServerInfo(info); err != nil {
			return err
		}
		f.writtenInfo = info
		return nil
	})
}

// startWriter starts a background writer for files that every start writes again, so that a failure at
// shutdown does not matter. The log calls the files by the given description.
func (s *Server) startWriter(description string, write func() error) *writeback.Writer {
	writer := writeback.Start(write, func(err error) {
		if err != nil {
			s.logger.Error("cannot write "+description+"; that is tried again every second", zap.Error(err))
		} else {
			s.logger.Info("wrote " + description)
		}
	})
	s.onShutdownFunc(func() { _ = writer.Close() })
	return writer
}

// An adminToken is the admin token together with the file that it was read from.
type adminToken struct{ file, value string }

// readConfiguredToken returns the token in admin_token_file, or the zero token if that key is not set.
func readConfiguredToken(c config.Config) (adminToken, error) {
	if c.AdminTokenFile == "" {
		return adminToken{}, nil
	}
	value, err := state.ReadToken(c.AdminTokenFile)
	if err != nil {
		return adminToken{}, fmt.Errorf("admin_token_file: %w", err)
	}
	return adminToken{c.AdminTokenFile, value}, nil
}

// effectiveToken returns the configured token. If that is zero, it returns the state folder's own token,
// which is created on first use.
func effectiveToken(configured adminToken, lock *state.Lock) (adminToken, error) {
	if configured.file != "" {
		return configured, nil
	}
	file, err := lock.TokenFile()
	if err != nil {
		return adminToken{}, err
	}
	value, err := state.ReadToken(file)
	return adminToken{file, value}, err
}
