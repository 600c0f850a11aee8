//go:build e2e && linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	adminURL       = "http://127.0.0.1:3129"
	adminToken     = "made-up-admin-token-0123456789abcdef"
	credentialName = "api"
)

// sandstile is `sandstile serve` with a number of rules and sessions. Its configuration is
// config/sandstile.yaml.
type sandstile struct{ rules, sessions int }

func (s sandstile) configure(_ context.Context, t *trial) error {
	return errors.Join(
		t.writeConfig("sandstile.yaml", nil),
		t.home.write("rules.txt", []byte(strings.Join(allowedNames(s.rules, false), "\n"))),
		t.home.write("key", []byte(realKey)),
		// Sandstile rereads a key file for every request while the file is less than two seconds old.
		os.Chtimes(t.home.path("key"), time.Time{}, time.Now().Add(-time.Hour)),
		t.home.write("admin-token", []byte(adminToken)),
	)
}

func (sandstile) command(ctx context.Context, t *trial) *exec.Cmd {
	cmd := t.home.command(ctx, t.binary, "serve", "--config", "sandstile.yaml")
	if t.profileFolder != "" {
		cmd.Env = append(cmd.Env, "SANDSTILE_PROFILE="+t.home.path("profile"))
	}
	return cmd
}

func (s sandstile) clients(ctx context.Context, t *trial) (clients []*client, err error) {
	var ca []byte
	err = retryWhileRefused(func() (err error) {
		ca, err = callAdminAPI(ctx, http.MethodGet, adminURL+"/v1/ca.pem", "")
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range s.sessions {
		body, err := callAdminAPI(ctx, http.MethodPost, adminURL+"/v1/sessions", fmt.Sprintf(`{"name":"bench-%d","inspect":false,"credentials":[%q]}`, i, credentialName))
		if err != nil {
			return nil, err
		}
		var session struct {
			ProxyURL string            `json:"proxy_url"`
			StandIns map[string]string `json:"stand_ins"`
		}
		if err := json.Unmarshal(body, &session); err != nil {
			return nil, err
		}
		proxy, err := url.Parse(session.ProxyURL)
		if err != nil {
			return nil, err
		}
		clients = append(clients, newClient(t, proxy, session.StandIns[credentialName], ca))
	}
	return clients, nil
}

// recorded adds up the request counts of all sessions.
func (s sandstile) recorded(ctx context.Context, _ *trial) (total int, err error) {
	for i := range s.sessions {
		body, err := callAdminAPI(ctx, http.MethodGet, fmt.Sprintf("%s/v1/sessions/bench-%d/hosts", adminURL, i), "")
		if err != nil {
			return 0, err
		}
		var hosts struct{ Items []struct{ Requests int } }
		if err := json.Unmarshal(body, &hosts); err != nil {
			return 0, err
		}
		for _, host := range hosts.Items {
			total += host.Requests
		}
	}
	return total, nil
}

// stop shuts serve down gracefully, so that it stores its last records and writes its profiles.
func (sandstile) stop(t *trial) error {
	if err := errors.Join(t.cmd.Process.Signal(syscall.SIGTERM), t.cmd.Wait()); err != nil {
		return err
	}
	if t.profileFolder == "" {
		return nil
	}
	return saveProfiles(t)
}

// saveProfiles copies the profiles from the trial's home into the folder that -profile names.
func saveProfiles(t *trial) error {
	if err := os.MkdirAll(t.profileFolder, 0o755); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%s.%d", t.workload.name, strings.NewReplacer(", ", "-", ",", "", " ", "-").Replace(strings.ToLower(t.subject.name)), t.round)
	for _, suffix := range []string{".cpu.prof", ".allocs.prof"} {
		profile, err := os.ReadFile(t.home.path("profile" + suffix))
		if err != nil {
			return fmt.Errorf("was it built with the tag \"profile\"? %w", err)
		}
		if err := os.WriteFile(filepath.Join(t.profileFolder, name+suffix), profile, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// adminClient keeps no connection open, because that would count among the proxy's descriptors.
var adminClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: timeout}

// callAdminAPI returns the response's body, and an error unless its status is 2xx.
func callAdminAPI(ctx context.Context, method, url, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Content-Type", "application/json")
	reply, err := adminClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, url, reply.Status, content)
	}
	return content, err
}
