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
	last     *value
	failure  error // why last may not be used
	flaw     error // why last is used, though the file holds something else
	rejected bool  // the latest answer to last was a 401
	doubted  bool  // and the source has not been read since
	readAt   time.Time

	file        os.FileInfo   // as it was before it was read; nil if that failed
	run         chan struct{} // non-nil while the command runs, and closed after
	pausedUntil time.Time
	doubtsUntil time.Time // when the runs after a 401 so far would end, with a pause after each
}

// newSupply reads the source, which must be good.
func newSupply(ctx context.Context, source Source, p profile) (*supply, error) {
	s := &supply{source: source, profile: p}
	switch {
	case source.File != "":
		s.file, _ = os.Stat(source.File) // reading it reports any error
		s.accept(awaitFile(ctx, source.File))
	case source.Env != "":
		s.accept(readEnv(source.Env))
	default:
		s.accept(readCommand(ctx, source.Command))
	}
	if s.failure != nil {
		return nil, s.failure
	}
	s.running, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

// close ends a command that is running, and waits for it.
func (s *supply) close() {
	s.mu.Lock()
	s.stop()
	run := s.run
	s.mu.Unlock()
	if run != nil {
		<-run
	}
}

// A state is a supply's at one moment.
type state struct {
	*value
	failure, flaw error
	rejected      bool
}

// current reads the source if it is due. It waits for a command no longer than
// ctx lasts, and the state then has that as its failure.
func (s *supply) current(ctx context.Context) state {
	var gaveUp error
	if run := s.update(); run != nil {
		select {
		case <-run:
		case <-ctx.Done():
			gaveUp = fmt.Errorf("%s has not finished yet", s.source)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return state{s.last, cmp.Or(gaveUp, s.failure), s.flaw, s.rejected}
}

// update returns the command's run to wait for, if there is one. All who come
// while it lasts get the same.
func (s *supply) update() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.source.File != "":
		s.updateFromFile()
	case s.source.Env == "" && s.run == nil && s.commandIsDue(time.Now()):
		s.run = make(chan struct{})
		go s.runCommand(s.doubted)
		s.doubted = false
	}
	return s.run
}

func (s *supply) updateFromFile() {
	if s.file != nil && !s.file.Mode().IsRegular() {
		return // a pipe has said all that it will
	}
	info, err := os.Stat(s.source.File)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is no regular file")
	}
	switch {
	case err != nil:
		s.file = nil
		s.accept(nil, unreadable(err))
	case s.doubted || s.failure != nil || s.mayDiffer(info):
		s.file, s.doubted = info, false
		s.accept(readFile(s.source.File))
	}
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

func (s *supply) runCommand(doubted bool) {
	content, err := readCommand(s.running, s.source.Command)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.accept(content, err)
	if doubted {
		s.doubtsUntil = s.readAt.Add(max(0, s.doubtsUntil.Sub(s.readAt)) + commandPause)
	}
	s.pausedUntil = s.doubtsUntil.Add(-(doubtBurst - 1) * commandPause)
	if s.failure != nil || s.last.expired(s.readAt) {
		s.pausedUntil = s.readAt.Add(commandPause)
	}
	close(s.run)
	s.run = nil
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
