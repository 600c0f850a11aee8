package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// defaultRefresh is how long a command's result is used if Config.Refresh is zero.
	defaultRefresh = 5 * time.Minute
	// defaultCommandTimeout leaves a person time to unlock a keychain.
	defaultCommandTimeout = 30 * time.Second
	// defaultFileTimeout is how long reading a file may take before its credential counts as failed.
	defaultFileTimeout = 5 * time.Second
	// killTimeout is how long a command may take to exit after it has been killed. A command that
	// is blocked on a hung file system never exits.
	killTimeout = 2 * time.Second
	// hungReadBackoff is how long an overdue read blocks new ones. The wait doubles with each read
	// that is abandoned, because each of them occupies a thread for good.
	hungReadBackoff = 30 * time.Second

	// retryInterval is the pause after a command gave no usable token. It also limits the rate of
	// runs after a 401, beyond a burst of refreshBurst runs. Without it, a sandbox could have the
	// command run as fast as it sends requests.
	retryInterval = 2 * time.Second
	refreshBurst  = 3

	// mtimeResolution is the coarsest resolution of modification times in use, which is FAT's. A
	// file that is written twice within this time may look unchanged.
	mtimeResolution = 2 * time.Second
)

var errTruncated = errors.New("holds only the start of its last value")

// A State is a snapshot of a [Cache].
type State struct {
	// Value is the last good value. It is nil if the source has never given a token.
	Value *Value
	// Err says why Value must not be used. If Err is nil, Value is not.
	Err error
	// StaleErr says what is wrong with a file that may be half written. Value is used meanwhile.
	StaleErr error
	// Rejected is true if the provider's latest answer to Value was a 401.
	Rejected bool
	// Renewing is true if the caller could not wait for the end of a renewal.
	Renewing bool
}

// A Cache keeps one credential's value up to date. It has no timer: the call of [Cache.Get] that
// finds the value due starts a read, and concurrent calls share that read.
//
// A variable and a pipe are read once. A file is checked on every call, and read if it has
// changed. A command runs again when its result is older than Config.Refresh or is not usable.
// After a 401, both a file and a command are read again.
type Cache struct {
	config         Config
	parse          func(content []byte) (SignIn, error)
	client         Client
	commandTimeout time.Duration
	fileTimeout    time.Duration
	ctx            context.Context // canceled by Close
	cancel         context.CancelFunc
	tokens         tokenCache
	onlyFetches    bool // true if there is no source to read

	mu             sync.Mutex
	state          State
	needsRefresh   bool // set by a 401, cleared by the next read
	lastRead       time.Time
	inFlight       *read // nil between reads
	abandonedReads int   // consecutive reads that hung

	fileInfo os.FileInfo // taken just before the last read; nil if that failed
	isPipe   bool

	retryAt     time.Time // earliest time for an early run of the command
	burstRefill time.Time // when the full burst of runs after a 401 is available again

	renewal     chan struct{} // closed when the renewal ends; nil between renewals
	nextRenewal time.Time     // earliest time for another one
}

// A read is one check of a file or one run of a command. It runs on its own goroutine, because
// nothing can interrupt a system call on a file system that hangs.
type read struct {
	done     chan struct{}
	deadline time.Time // when callers stop waiting
}

// NewCache reads a variable at once. It leaves a file or a command to the first caller that needs
// the value.
func NewCache(config Config, parser Parser) *Cache {
	c := &Cache{config: config, parse: parser.Parse, client: parser.Layout.Client, commandTimeout: defaultCommandTimeout, fileTimeout: defaultFileTimeout}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.state.Err = fmt.Errorf("%s has not been read", config)
	if config.Env != "" {
		c.store(readEnv(config.Env))
	}
	c.tokens.config = config
	if parser.Fetch != nil {
		c.onlyFetches, c.state = true, State{Value: newValue(SignIn{fetch: parser.Fetch}, nil)}
	}
	return c
}

// Load performs the first read, and returns an error if that gives no token. Unlike [Cache.Get],
// it waits for as long as ctx lasts, and fetches nothing.
func (c *Cache) Load(ctx context.Context) error {
	if r, _ := c.startReadIfDue(); r != nil {
		select {
		case <-r.done:
		case <-ctx.Done():
			return fmt.Errorf("%s was still being waited for", c.config)
		}
	}
	return c.Peek().Err
}

// Get reads the source and renews its token if those are due, and returns the resulting state. If ctx
// ends or the read passes its deadline first, the state says so.
func (c *Cache) Get(ctx context.Context) State {
	state := c.readAndRenew(ctx)
	if state.Value == nil || state.Value.fetch == nil {
		return state
	}
	return c.tokens.get(ctx, c.ctx, state)
}

func (c *Cache) readAndRenew(ctx context.Context) State {
	earlier := c.runningRenewal() // While it runs, the source may be missing or half written.
	state := c.readIfDue(ctx)
	renewal := cmp.Or(c.startRenewalIfDue(), earlier)
	if renewal == nil {
		return state
	}
	select {
	case <-renewal:
		return c.readIfDue(ctx)
	case <-ctx.Done():
		state.Renewing = true
		return state
	}
}

func (c *Cache) readIfDue(ctx context.Context) State {
	r, joined := c.startReadIfDue()
	err := c.wait(ctx, r)
	if err == nil && joined && c.config.File != "" {
		// That read began before this call, so it may have missed the removal of the file.
		r, _ = c.startReadIfDue()
		err = c.wait(ctx, r)
	}
	state := c.Peek()
	state.Err = cmp.Or(err, state.Err)
	return state
}

// Peek returns the state without reading the source.
func (c *Cache) Peek() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// ReportStatus tells the cache the HTTP status with which the provider answered a request that
// carried v. The report is ignored if the token has changed since.
func (c *Cache) ReportStatus(v *Value, status int) {
	c.tokens.reportStatus(v, status)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !v.Token.equal(c.state.Value.Token) {
		return
	}
	c.state.Rejected = status == http.StatusUnauthorized
	if c.state.Rejected {
		c.needsRefresh = true
	}
}

// Close kills a running command, waits briefly for it to exit, and prevents further runs. It does
// not wait for a read of a file, which may hang.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	r, renewal := c.inFlight, c.renewal
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	if c.config.File == "" {
		_ = c.wait(ctx, r)
	}
	for _, done := range []<-chan struct{}{renewal, c.tokens.runningFetch()} {
		if done != nil {
			select {
			case <-done:
			case <-ctx.Done():
			}
		}
	}
}

// startReadIfDue returns the read to wait for, or nil, and whether that read was already in flight.
func (c *Cache) startReadIfDue() (_ *read, joined bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if r := c.inFlight; r != nil {
		if c.isPipe || now.Sub(r.deadline) < hungReadBackoff<<c.abandonedReads {
			return r, true
		}
		// The file system may have been mounted again, which does not unblock the old call.
		c.inFlight = nil
		c.abandonedReads++
		c.state.Err = fmt.Errorf("%s did not answer", c.config)
	}
	switch {
	case c.config.File != "" && !c.isPipe:
		c.inFlight = &read{done: make(chan struct{}), deadline: now.Add(c.fileTimeout)}
		go c.checkFile(c.inFlight)
	case c.config.File == "" && c.config.Env == "" && !c.onlyFetches && c.commandIsDue(now):
		c.inFlight = &read{done: make(chan struct{}), deadline: now.Add(c.commandTimeout + killTimeout)}
		go c.runCommand(c.inFlight, c.needsRefresh)
		c.needsRefresh = false
	}
	return c.inFlight, false
}

// wait returns nil once r is done, or at once if r is nil.
func (c *Cache) wait(ctx context.Context, r *read) error {
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
		return nil
	case <-ctx.Done():
		if c.config.File == "" {
			return fmt.Errorf("%s has not finished yet", c.config)
		}
	case <-time.After(time.Until(r.deadline)):
	}
	return fmt.Errorf("%s does not answer, as with a file system that hangs or a pipe that nothing writes to", c.config)
}

// finishRead ends r. It calls storeResult with c.mu held, unless r has been abandoned.
func (c *Cache) finishRead(r *read, storeResult func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inFlight == r {
		c.inFlight, c.abandonedReads = nil, 0
		storeResult()
	}
	close(r.done)
}

// checkFile reads the file if it may have changed. It holds no lock while it calls the file system.
func (c *Cache) checkFile(r *read) {
	info, err := os.Stat(c.config.File)

	c.mu.Lock()
	if err == nil && !info.Mode().IsRegular() {
		// A pipe is accepted only on the first read. Later, no writer might ever open it.
		c.isPipe = c.lastRead.IsZero() && !info.IsDir()
		if !c.isPipe {
			err = errors.New("it is no regular file")
		}
	}
	due := err == nil && (c.needsRefresh || c.state.Err != nil || c.fileMayHaveChanged(info))
	if due {
		c.needsRefresh = false
	}
	c.mu.Unlock()

	var content []byte
	if err != nil {
		info, err = nil, unreadableError(err)
	} else if due {
		content, err = readFile(c.config.File)
	}
	c.finishRead(r, func() {
		if due || err != nil {
			c.fileInfo = info
			c.store(content, err)
		}
	})
}

func (c *Cache) fileMayHaveChanged(info os.FileInfo) bool {
	old := c.fileInfo
	if !os.SameFile(old, info) || old.Size() != info.Size() || old.Mode() != info.Mode() || !old.ModTime().Equal(info.ModTime()) {
		return true
	}
	return c.lastRead.Sub(old.ModTime()).Abs() < mtimeResolution
}

func (c *Cache) commandIsDue(now time.Time) bool {
	switch {
	case c.ctx.Err() != nil:
		return false
	case now.Sub(c.lastRead) >= cmp.Or(c.config.Refresh, defaultRefresh):
		return true
	case now.Before(c.retryAt):
		return false
	}
	return c.needsRefresh || c.state.Err != nil || c.state.Value.Expired(now)
}

func (c *Cache) runCommand(r *read, after401 bool) {
	content, err := readCommand(c.ctx, c.config.Command, c.commandTimeout)
	c.finishRead(r, func() {
		c.store(content, err)
		now := c.lastRead
		// This is a token bucket: each run after a 401 puts the refill off by one interval.
		if after401 {
			if c.burstRefill.Before(now) {
				c.burstRefill = now
			}
			c.burstRefill = c.burstRefill.Add(retryInterval)
		}
		c.retryAt = c.burstRefill.Add(-(refreshBurst - 1) * retryInterval)
		if c.state.Err != nil || c.state.Value.Expired(now) {
			c.retryAt = now.Add(retryInterval)
		}
	})
}

// store applies the result of a read to the state. The caller holds c.mu.
func (c *Cache) store(content []byte, err error) {
	c.lastRead, c.state.StaleErr = time.Now(), nil
	if err == nil {
		err = c.storeContent(content)
	}
	if err != nil {
		c.state.Err = fmt.Errorf("%s %w", c.config, err)
	}
}

// storeContent returns an error if the credential must fail. Users sign out by removing a file or
// the token in it, so that ends the use of the last value. Any other bad content may be a file
// that is half written, which only makes the value stale.
func (c *Cache) storeContent(content []byte) (err error) {
	defer recoverPanic(&err)
	old := c.state.Value
	fileInUse := c.config.File != "" && old != nil && c.state.Err == nil

	signIn, err := c.parse(content)
	if err == nil && fileInUse && !c.state.Rejected && !looksLikeJSON(content) && signIn.Token.isTruncationOf(old.Token) {
		err = errTruncated
	}
	if err != nil && fileInUse && !errors.Is(err, errNoToken) {
		c.state.StaleErr = fmt.Errorf("%s %w", c.config, err)
		return nil
	}
	if err != nil {
		return err
	}

	if old != nil && !old.Token.equal(signIn.Token) {
		c.state.Rejected, c.needsRefresh = false, false
	}
	c.state.Value, c.state.Err = newValue(signIn, old), nil
	return nil
}
