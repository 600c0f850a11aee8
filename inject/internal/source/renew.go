package source

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// renewalLead is how long before a token's expiry its renewal starts. Agents renew only a token that
	// has less than five minutes left.
	renewalLead = 4 * time.Minute
	// renewalTimeout is generous, because a client that is killed halfway may lose its refresh token.
	renewalTimeout = 2 * time.Minute
	// renewalRetry is the pause after a renewal of a token that had already expired.
	renewalRetry = 10 * time.Minute
	// minRenewalInterval keeps a source of very short-lived tokens from being renewed for each request.
	minRenewalInterval = 30 * time.Second
)

// A Client describes the program that keeps a sign-in, as far as its renewal needs that.
type Client struct {
	// File is where the sign-in usually is, under the home folder. FolderVariable names another folder for it.
	File           string `yaml:"file"`
	FolderVariable string `yaml:"folder_variable"`
	// Prefers names the variables that the program may use instead of its sign-in, which it then does not renew.
	Prefers []string `yaml:"prefers"`
}

// serve has values like these if it was started from a shell that `sandstile env` had set up. A client would
// prefer a stand-in to its sign-in, and its refresh token must not pass through a session.
var (
	// StandInPattern finds a stand-in.
	StandInPattern  = regexp.MustCompile(StandInPrefix + `[a-z2-7]{26}`)
	sessionProxyURL = regexp.MustCompile(`^http://[a-z0-9-]+:[a-z2-7]{26}@`)
)

// environ returns this process's variables, changed so that the client renews the sign-in in file.
func (c Client) environ(file string) []string {
	// Another name may be that of a copy, which the user's own script makes.
	isClientsFile := file != "" && filepath.Base(file) == filepath.Base(c.File)
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return slices.Contains(c.Prefers, name) || StandInPattern.MatchString(value) || sessionProxyURL.MatchString(value) || isClientsFile && name == c.FolderVariable
	})
	// The usual folder is not named, because Claude Code would then look for its other files there too.
	if home, _ := os.UserHomeDir(); isClientsFile && file != filepath.Join(home, c.File) {
		variables = append(variables, c.FolderVariable+"="+filepath.Dir(file))
	}
	return variables
}

// runningRenewal returns a channel that is closed when the renewal that is under way ends, or nil.
func (c *Cache) runningRenewal() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.renewal
}

// startRenewalIfDue is like runningRenewal, but it starts a renewal shortly before the token expires. If that has not helped, it tries again
// at the expiry, and then now and then.
func (c *Cache) startRenewalIfDue() <-chan struct{} {
	if len(c.config.Renew) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.renewal != nil || c.ctx.Err() != nil || c.state.Err != nil || now.Before(c.nextRenewal) || !c.state.Value.Expired(now.Add(renewalLead)) {
		return c.renewal
	}
	pause := max(c.state.Value.Expires.Sub(now), minRenewalInterval)
	if c.state.Value.Expired(now) {
		pause = renewalRetry
	}
	c.nextRenewal = now.Add(pause).Round(0) // The wall clock also counts the time in which the machine sleeps.
	c.renewal = make(chan struct{})
	go c.renew()
	return c.renewal
}

// renew runs the command, and has the source read again. The new content shows whether it has worked.
func (c *Cache) renew() {
	ctx, cancel := context.WithTimeout(c.ctx, renewalTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.config.Renew[0], c.config.Renew[1:]...)
	cmd.Env = c.client.environ(c.config.File)
	// An agent loads the settings and hooks of its working directory, which must not be a repository.
	if folder, err := os.MkdirTemp("", "sandstile-renew-"); err == nil {
		cmd.Dir = folder
		killProcessGroupOnCancel(cmd)
		_ = cmd.Run()
		_ = os.RemoveAll(folder)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.renewal)
	c.renewal, c.needsRefresh, c.retryAt = nil, true, time.Time{}
}
