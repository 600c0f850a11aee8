package main

import (
	"bytes"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Each second, a message is logged this many times, and then once in so many.
// A sandbox can cause any number; the Network list has them all.
const (
	logBurst = 20
	logOneIn = 1000
)

// logBacklog is how many lines may wait for stderr.
const logBacklog = 1024

// newLogger logs to out: readably if stderr is a terminal, and as JSON otherwise.
func newLogger(out *logWriter) *zap.Logger {
	// net/http quotes an origin's stray bytes to the standard logger, and those
	// could echo a credential.
	log.SetOutput(io.Discard)

	format := zap.NewProductionEncoderConfig()
	format.TimeKey, format.EncodeTime, format.EncodeDuration = "time", zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if isTerminal(os.Stderr) {
		format.EncodeTime, format.EncodeLevel = zapcore.TimeEncoderOfLayout(time.TimeOnly), zapcore.CapitalColorLevelEncoder
		if !takesColour(os.Stderr) {
			format.EncodeLevel = zapcore.CapitalLevelEncoder
		}
		format.ConsoleSeparator = "  "
		encoder = zapcore.NewConsoleEncoder(format)
	}

	core := zapcore.NewCore(encoder, zapcore.AddSync(out), zap.InfoLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, logBurst, logOneIn))
}

// A logWriter drops lines rather than wait. A terminal that is paused, or a pipe
// that nobody reads, must not stop traffic or decisions.
type logWriter struct {
	out           io.Writer
	lines         chan []byte
	started       sync.Once
	stop, stopped chan struct{}
}

func newLogWriter(out io.Writer) *logWriter {
	return &logWriter{out: out, lines: make(chan []byte, logBacklog), stop: make(chan struct{}), stopped: make(chan struct{})}
}

// start begins to write. Lines wait until then, so that none lands in the banner.
func (w *logWriter) start() { w.started.Do(func() { go w.run() }) }

func (w *logWriter) run() {
	defer close(w.stopped)
	for stopping := false; !stopping || len(w.lines) > 0; {
		select {
		case line := <-w.lines:
			_, _ = w.out.Write(line)
		case <-w.stop:
			stopping = true
		}
	}
}

func (w *logWriter) Write(line []byte) (int, error) {
	select {
	case w.lines <- bytes.Clone(line):
	default:
	}
	return len(line), nil
}

// close writes the backlog, if that takes no more than a second.
func (w *logWriter) close() {
	w.start()
	close(w.stop)
	select {
	case <-w.stopped:
	case <-time.After(time.Second):
	}
}
