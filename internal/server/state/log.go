package state

import (
	"fmt"
	"io"
	"os"
)

// maxLogSize bounds the log, because a sandbox can add to it with every refused request.
const maxLogSize = 1 << 20

// OpenLog opens the log of a server that runs in the background. It keeps the previous log as
// serve.log.1, since that may say why the previous server stopped.
func (f Folder) OpenLog() (*os.File, error) {
	if _, err := f.makePrivate(); err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	_ = os.Rename(f.path(logFile), f.path(previousLogFile)) // There may be no previous log.
	return os.OpenFile(f.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
}

// RotateLog returns a writer that rotates out whenever it is full, if out is the file of [Folder.OpenLog].
// Otherwise it returns out itself. The writer is not safe for concurrent use.
func (f Folder) RotateLog(out *os.File) io.Writer {
	if !f.isLog(out) {
		return out
	}
	return rotatingLog{f, out}
}

func (f Folder) isLog(file *os.File) bool {
	fileInfo, fileErr := file.Stat()
	logInfo, logErr := os.Stat(f.path(logFile))
	return fileErr == nil && logErr == nil && os.SameFile(fileInfo, logInfo)
}

type rotatingLog struct {
	folder Folder
	file   *os.File
}

// Write rotates a full log by copying and truncating it. Renaming would not work, since the file is the
// process's standard error.
func (l rotatingLog) Write(line []byte) (int, error) {
	if info, err := l.file.Stat(); err == nil && info.Size()+int64(len(line)) > maxLogSize && l.folder.isLog(l.file) {
		path := l.folder.path(logFile)
		if full, err := os.ReadFile(path); err == nil {
			_ = os.WriteFile(l.folder.path(previousLogFile), full, 0o600) // On a full disk, the newer lines matter more.
		}
		if err := os.Truncate(path, 0); err != nil {
			return 0, err
		}
		_, _ = l.file.Seek(0, io.SeekStart) // A shell may have opened the file without O_APPEND.
	}
	return l.file.Write(line)
}
