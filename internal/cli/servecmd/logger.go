package servecmd

import (
	"bytes"
	"io"
	"log"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/sandstile/sandstile/internal/cli/console"
)

// A sandbox can cause any number of log lines, so they are sampled. The Network list still has every request.
const (
	// logBurst is how often the same message is logged within a second before sampling begins.
	logBurst = 20
	// logSampleRate means that one in this many further messages is logged.
	logSampleRate = 1000
)

// logQueueSize is how many lines may wait to be written.
const logQueueSize = 1024

// newLogger returns the server's logger, which writes to out. Its lines are readable text if
// stderr is a terminal, and JSON otherwise. It also silences the standard logger.
func newLogger(c *console.Console, out io.Writer) *zap.Logger {
	// net/http quotes an origin's stray bytes to the standard logger, and those could echo a credential.
	log.SetOutput(io.Discard)

	core := zapcore.NewCore(newLogEncoder(c), zapcore.AddSync(out), zap.InfoLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, logBurst, logSampleRate))
}

func newLogEncoder(c *console.Console) zapcore.Encoder {
	cfg := zap.NewProductionEncoderConfig()
	cfg.TimeKey = "time"
	cfg.EncodeDuration = zapcore.StringDurationEncoder
	if !c.ErrIsTerminal {
		cfg.EncodeTime = zapcore.RFC3339NanoTimeEncoder
		return zapcore.NewJSONEncoder(cfg)
	}
	cfg.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly)
	cfg.ConsoleSeparator = "  "
	cfg.EncodeLevel = zapcore.CapitalLevelEncoder
	if c.ErrStyler().Enabled {
		cfg.EncodeLevel = zapcore.CapitalColorLevelEncoder
	}
	return zapcore.NewConsoleEncoder(cfg)
}

// A logWriter never blocks: it drops lines when its queue is full. A paused terminal, or a pipe
// that nobody reads, must not stop traffic or decisions.
type logWriter struct {
	out       io.Writer
	queue     chan []byte
	startOnce sync.Once
	closing   chan struct{}
	done      chan struct{}
}

func newLogWriter(out io.Writer) *logWriter {
	return &logWriter{out: out, queue: make(chan []byte, logQueueSize), closing: make(chan struct{}), done: make(chan struct{})}
}

// start begins to write the queued lines. They wait until then, so that none lands inside the banner.
func (w *logWriter) start() { w.startOnce.Do(func() { go w.drain() }) }

func (w *logWriter) drain() {
	defer close(w.done)
	for {
		select {
		case line := <-w.queue:
			_, _ = w.out.Write(line)
		case <-w.closing:
			if len(w.queue) == 0 {
				return
			}
		}
	}
}

func (w *logWriter) Write(line []byte) (int, error) {
	select {
	case w.queue <- bytes.Clone(line):
	default:
	}
	return len(line), nil
}

// close writes the lines that are still queued, but waits for that no longer than a second.
func (w *logWriter) close() {
	w.start()
	close(w.closing)
	select {
	case <-w.done:
	case <-time.After(time.Second):
	}
}
