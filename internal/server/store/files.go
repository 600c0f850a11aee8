package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// files remembers which files the database is in, and what the last write left in the main
// one. SQLite itself goes on writing to a file that has been deleted or replaced.
type files struct {
	// main stays open for longer than SQLite's connections, because closing any descriptor
	// of a file drops all of the process's locks on it.
	main      *os.File
	mainInfo  fs.FileInfo
	logInfo   fs.FileInfo
	content   fileContent // guarded by Store.writing
	readError error       // of content
}

// fileContent is enough of a file to tell it from a copy of another time. The first page
// has SQLite's counts of pages and changes.
type fileContent struct {
	size      int64
	firstPage [pageSize]byte
}

// open makes the main file if needed. SQLite would make it readable by all, and its side
// files copy this mode.
func (f *files) open(path string) (err error) {
	if f.main, err = os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return err
	}
	if f.mainInfo, err = f.main.Stat(); err != nil {
		return errors.Join(err, f.close())
	}
	f.noteContent()
	return nil
}

func (f *files) close() error {
	if err := f.main.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// noteLog needs a connection that has used the database, and so has made the log.
func (f *files) noteLog(path string) (err error) {
	f.logInfo, err = os.Stat(path + "-wal")
	return err
}

func (f *files) noteContent() { f.content, f.readError = f.readContent() }

func (f *files) readContent() (content fileContent, err error) {
	info, err := f.main.Stat()
	if err != nil {
		return content, err
	}
	content.size = info.Size()
	if _, err := f.main.ReadAt(content.firstPage[:], 0); !errors.Is(err, io.EOF) {
		return content, err
	}
	return content, nil
}

// checkNotOverwritten needs s.writing. It ends all writing if another program has changed
// the file, since the log belongs to what was there before.
func (s *Store) checkNotOverwritten() {
	if now, err := s.files.readContent(); err == nil && s.files.readError == nil && now != s.files.content {
		err := fmt.Errorf("the database %s was overwritten while it was in use: move its -wal and -shm files away before the next start", s.path)
		s.loss.CompareAndSwap(nil, &err)
		s.damage.CompareAndSwap(nil, &err)
	}
}

// CheckFiles fails, for good, once the database or its log has been deleted, moved,
// replaced or overwritten.
func (s *Store) CheckFiles() error {
	if err := cmp.Or(checkSameFile(s.path, s.files.mainInfo), checkSameFile(s.path+"-wal", s.files.logInfo)); err != nil {
		s.loss.CompareAndSwap(nil, &err)
	}
	if s.writing.TryLock() { // a write that is under way has looked itself
		s.checkNotOverwritten()
		s.writing.Unlock()
	}
	if err := s.loss.Load(); err != nil {
		return *err
	}
	return nil
}

// checkSameFile takes a file that cannot be looked at for the same. Its writes report that.
func checkSameFile(path string, opened fs.FileInfo) error {
	switch now, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the database file %s was deleted or moved while it was in use", path)
	case err == nil && !os.SameFile(now, opened):
		return fmt.Errorf("the database file %s was replaced while it was in use", path)
	}
	return nil
}

// Err returns why what is written from now on would not be found by the next start, or nil.
func (s *Store) Err() error {
	if err := s.loss.Load(); err != nil {
		return *err
	}
	return s.Damage()
}
