package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"sync"
	"time"
)

const (
	// defaultRefresh is that of [Source.Refresh].
	defaultRefresh = 5 * time.Minute
	// commandPause follows a run that gave no good token, and is the pace of runs
	// after a 401 once doubtBurst of them have come at once. So a sandbox cannot have
	// a command run as fast as it sends requests.
	commandPause = 2 * time.Second
	doubtBurst   = 3
	// timestampGrain is the coarsest in use (FAT's). A file that is written twice
	// within it may look unchanged.
	timestampGrain = 2 * time.Second
	// shortestPrevious keeps a placeholder like "x" from garbling replies after the
	// real token has replaced it.
	shortestPrevious = 8
	// killTimeout is how long a command may take to end once it has been killed. One that
	// waits for a hung file system never does.
	killTimeout = 2 * time.Second
	// firstRetry is how long a read that hangs stays the only one. The time doubles with each
	// read that is given up, since each keeps a thread.
	firstRetry = 30 * time.Second
)

// shellSyntax is in no provider's token, but is often pasted along with one.
var shellSyntax = regexp.MustCompile(`["' ]|^[A-Z_]+=.`)

var errShortened = errors.New("holds only the start of its last value")

// A value is one good reading of a source, ready for use. It never changes.
type value struct {
	signIn
	previous secret      // the token before it, if any
	mask     *mask       // of both
	header   http.Header // what a request gets; without the token
}

// A supply keeps a credential's value up to date. It has no clock of its own: the
// request that finds the source due has it read.
type supply struct {
	source  Source
	profile profile
	running context.Context // of commands
	stop    context.CancelFunc

	mu       sync.Mutex
	last     *value // nil until the source has given a token
	failure  error  // why last may not be used
	flaw     error  // why last is used, though the file holds something else
	rejected bool   // the latest answer to last was a 401
	doubted  bool   // and the source has not been read since
	readAt   time.Time

	file        os.FileInfo // as it was before it was read; nil if that failed
	isPipe      bool        // the file is of a kind that can be read only once
	reading     *reading    // nil unless one is under way
	abandoned   int         // how many readings in a row have hung
	pausedUntil time.Time
	doubtsUntil time.Time // when the runs after a 401 so far would end, with a pause after each
}

// A reading is one look at a file, or one run of a command. It has a goroutine of its own,
// because nothing can interrupt a call to a file system that hangs.
type reading struct {
	done    chan struct{}
	overdue time.Time // from then on, nobody waits for it
}

// newSupply reads a variable at once, and leaves any other source to the first caller.
func newSupply(source Source, p profile) *supply {
	s := &supply{source: source, profile: p, failure: fmt.Errorf("%s has not been read", source)}
	s.running, s.stop = context.WithCancel(context.Background())
	if source.Env != "" {
		s.accept(readEnv(source.Env))
	}
	return s
}

// readFirst waits for the first reading as long as ctx lasts, and returns why it gave no token.
func (s *supply) readFirst(ctx context.Context) error {
	if r, _ := s.update(); r != nil {
		select {
		case <-r.done:
		case <-ctx.Done():
			return fmt.Errorf("%s was still being waited for", s.source)
		}
	}
	return s.known().failure
}

// close ends a command that is running. It leaves a reading that hangs behind.
func (s *supply) close() {
	s.mu.Lock()
	s.stop()
	r := s.reading
	s.mu.Unlock()
	if r != nil && s.source.File == "" {
		ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
		defer cancel()
		_ = s.await(ctx, r)
	}
}

// A state is a supply's at one moment. Its value is nil if the source has never given one.
type state struct {
	*value
	failure, flaw error
	rejected      bool
}

// known returns the state without reading the source.
func (s *supply) known() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return state{s.last, s.failure, s.flaw, s.rejected}
}

// current reads the source if it is due. It waits until ctx ends or the reading is overdue,
// and the state then has that as its failure.
func (s *supply) current(ctx context.Context) state {
	r, joined := s.update()
	err := s.await(ctx, r)
	if err == nil && joined && s.source.File != "" {
		// That reading began before this call, so it may have missed a file's removal.
		r, _ = s.update()
		err = s.await(ctx, r)
	}
	now := s.known()
	now.failure = cmp.Or(err, now.failure)
	return now
}

func (s *supply) await(ctx context.Context, r *reading) error {
	if r == nil {
		return nil
	}
	overdue := time.NewTimer(time.Until(r.overdue))
	defer overdue.Stop()
	select {
	case <-r.done:
		return nil
	case <-ctx.Done():
		if s.source.File == "" {
			return fmt.Errorf("%s has not finished yet", s.source)
		}
	case <-overdue.C:
	}
	return fmt.Errorf("%s does not answer, as with a file system that hangs or a pipe that nothing writes to", s.source)
}

// update returns the reading to wait for, if there is one, and whether it was under way already.
func (s *supply) update() (_ *reading, joined bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if r := s.reading; r != nil {
		if s.isPipe || now.Sub(r.overdue) < firstRetry<<s.abandoned {
			return r, true
		}
		// The file system may have been mounted anew, which frees no call to the old one.
		s.reading, s.failure = nil, fmt.Errorf("%s did not answer", s.source)
		s.abandoned++
	}
	switch {
	case s.source.File != "" && !s.isPipe:
		s.reading = &reading{make(chan struct{}), now.Add(fileTimeout)}
		go s.checkFile(s.reading)
	case s.source.File == "" && s.source.Env == "" && s.commandIsDue(now):
		s.reading = &reading{make(chan struct{}), now.Add(commandTimeout + killTimeout)}
		go s.runCommand(s.reading, s.doubted)
		s.doubted = false
	}
	return s.reading, false
}

// finish ends r, and takes its result unless a later reading has replaced it.
func (s *supply) finish(r *reading, takeResult func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading == r {
		s.reading, s.abandoned = nil, 0
		takeResult()
	}
	close(r.done)
}

// checkFile reads the file if it may have changed. It holds no lock while it calls the file system.
func (s *supply) checkFile(r *reading) {
	info, err := os.Stat(s.source.File)

	s.mu.Lock()
	if err == nil && !info.Mode().IsRegular() {
		// A pipe counts only at the first look. Later its writer may never come.
		if s.isPipe = s.readAt.IsZero() && !info.IsDir(); !s.isPipe {
			err = errors.New("it is no regular file")
		}
	}
	due := err == nil && (s.doubted || s.failure != nil || s.mayDiffer(info))
	s.doubted = s.doubted && !due
	s.mu.Unlock()

	var content []byte
	if err != nil {
		info, err = nil, unreadable(err)
	} else if due {
		content, err = readFile(s.source.File)
	}
	s.finish(r, func() {
		if due || err != nil {
			s.file = info
			s.accept(content, err)
		}
	})
}

// mayDiffer reports whether the file could have changed since it was read.
func (s *supply) mayDiffer(info os.FileInfo) bool {
	was := s.file
	return !os.SameFile(was, info) || was.Size() != info.Size() || was.Mode() != info.Mode() || !was.ModTime().Equal(info.ModTime()) ||
		s.readAt.Sub(was.ModTime()).Abs() < timestampGrain
}

func (s *supply) commandIsDue(now time.Time) bool {
	switch {
	case s.running.Err() != nil:
		return false
	case now.Sub(s.readAt) >= cmp.Or(s.source.Refresh, defaultRefresh):
		return true
	}
	return (s.doubted || s.failure != nil || s.last.expired(now)) && !now.Before(s.pausedUntil)
}

func (s *supply) runCommand(r *reading, doubted bool) {
	content, err := readCommand(s.running, s.source.Command)
	s.finish(r, func() {
		s.accept(content, err)
		if doubted {
			s.doubtsUntil = s.readAt.Add(max(0, s.doubtsUntil.Sub(s.readAt)) + commandPause)
		}
		s.pausedUntil = s.doubtsUntil.Add(-(doubtBurst - 1) * commandPause)
		if s.failure != nil || s.last.expired(s.readAt) {
			s.pausedUntil = s.readAt.Add(commandPause)
		}
	})
}

// accept takes what was read. A file that cannot be read, or that plainly has no
// token, is how a user signs out. Any other bad content may be half written.
func (s *supply) accept(content []byte, err error) {
	defer onPanic(func(fault error) { s.failure = fmt.Errorf("%s %w", s.source, fault) })
	s.readAt, s.flaw = time.Now(), nil
	if err != nil {
		s.failure = fmt.Errorf("%s %w", s.source, err)
		return
	}
	inUse := s.source.File != "" && s.last != nil && s.failure == nil
	read, err := s.profile.SignIn.parse(content)
	if err == nil && s.profile.builtIn && shellSyntax.MatchString(read.token.reveal()) {
		err = errors.New("must hold the token alone, with no quotes, spaces or NAME= before it")
	}
	if err == nil && inUse && !s.rejected && !isJSON(content) && read.token.startOf(s.last.token) {
		err = errShortened
	}
	switch {
	case err == nil:
		s.failure = nil
		s.replace(read)
	case inUse && !errors.Is(err, errNoToken):
		s.flaw = fmt.Errorf("%s %w", s.source, err)
	default:
		s.failure = fmt.Errorf("%s %w", s.source, err)
	}
}

func (s *supply) replace(read signIn) {
	v := &value{signIn: read, header: http.Header{}}
	switch old := s.last; {
	case old == nil:
		v.mask = newMask(v.token)
	case old.token.equal(v.token):
		v.previous, v.mask = old.previous, old.mask
	default:
		halfWritten := old.token.startOf(v.token) && old.previous.isSet()
		if v.previous = old.token; halfWritten || len(old.token.reveal()) < shortestPrevious {
			v.previous = old.previous
		}
		v.mask = newMask(v.token, v.previous)
		s.rejected, s.doubted = false, false
	}
	for name, text := range s.profile.Headers {
		v.header.Set(name, text.fill(templateData{Facts: v.facts}))
	}
	for name, text := range s.profile.ownHeaders {
		v.header.Set(name, text)
	}
	s.last = v
}

// answered notes how the provider took v.
func (s *supply) answered(v *value, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.token.equal(s.last.token) {
		s.rejected = status == http.StatusUnauthorized
		s.doubted = s.doubted || s.rejected
	}
}
