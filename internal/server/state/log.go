package state

import (
	"fmt"
	"io"
	"os"
)

// maxLogSize bounds the log, to which a sandbox can add with every request that is refused.
const maxLogSize = 1 << 20

// OpenLog opens the log of a serve that runs in the background. The last one's is kept
// beside it, since it may say why that one has gone.
func (f Folder) OpenLog() (*os.File, error) {
	if _, err := f.makePrivate(); err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	_ = os.Rename(f.path(logFile), f.path(previousLogFile)) // there may be none
	return os.OpenFile(f.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
}

// LimitLog returns out, or if that is the file of [Folder.OpenLog], a writer that starts it
// anew whenever it is full. The writer is for one goroutine.
func (f Folder) LimitLog(out *os.File) io.Writer {
	if !f.isLog(out) {
		return out
	}
	return limitedLog{f, out}
}

func (f Folder) isLog(file *os.File) bool {
	open, errOpen := file.Stat()
	named, errNamed := os.Stat(f.path(logFile))
	return errOpen == nil && errNamed == nil && os.SameFile(open, named)
}

type limitedLog struct {
	folder Folder
	file   *os.File
}

// Write copies and empties the file instead of renaming it, since it is the process's stderr.
func (l limitedLog) Write(line []byte) (int, error) {
	if info, err := l.file.Stat(); err == nil && info.Size()+int64(len(line)) > maxLogSize && l.folder.isLog(l.file) {
		path := l.folder.path(logFile)
		if full, err := os.ReadFile(path); err == nil {
			_ = os.WriteFile(l.folder.path(previousLogFile), full, 0o600) // on a full disk, the newer lines matter more
		}
		if err := os.Truncate(path, 0); err != nil {
			return 0, err
		}
		_, _ = l.file.Seek(0, io.SeekStart) // in case a shell has opened it, and not for appending
	}
	return l.file.Write(line)
}
