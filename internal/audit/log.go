package audit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	maxQueued = 128 << 20 // bytes of records in memory; from half of it the log is failing
	tick      = time.Second
	closeWait = 5 * time.Second // a hung disk must not keep the server from stopping
)

var errBehind = errors.New("the audit log is too far behind")

// Log appends records to a file from a goroutine of its own, and syncs it each second.
// It is safe for concurrent use. A nil Log discards what it is given.
type Log struct {
	open  func() (file, error)
	log   *slog.Logger
	limit int
	wake  chan struct{}
	done  chan struct{}

	mu      sync.Mutex
	queue   []Record
	queued  int // the size of the queue, and of the records that the writer has taken and not yet written
	dropped uint64
	next    file // from Reopen, until the writer takes it
	closing bool
	err     error // from the last write
}

// Open starts a log that appends to path. For the path "" it returns nil.
func Open(path string, log *slog.Logger) (*Log, error) {
	if path == "" {
		return nil, nil
	}
	return start(func() (file, error) { return openFile(path) }, maxQueued, log)
}

func start(open func() (file, error), limit int, log *slog.Logger) (*Log, error) {
	l := &Log{open: open, log: log, limit: limit, wake: make(chan struct{}, 1), done: make(chan struct{})}
	if err := l.Reopen(); err != nil {
		return nil, err
	}
	const runLength = 12
	go l.run(&writer{run: rand.Text()[:runLength]})
	return l, nil
}

// Write queues a record, or counts it as dropped. It copies r.Topics, and never waits for the disk.
func (l *Log) Write(r Record) {
	if l == nil {
		return
	}
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	r.User, r.Text, r.Topics = shorten(r.User), shorten(r.Text), slices.Clone(r.Topics)
	size := r.size()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queued+size > l.limit {
		l.dropped++
	} else {
		l.queue, l.queued = append(l.queue, r), l.queued+size
	}
	l.signal()
}

// Failing returns an error while the file cannot be written, or the log is far behind.
func (l *Log) Failing() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil && l.queued > l.limit/2 {
		return errBehind
	}
	return l.err
}

// Reopen opens the path afresh for all later records. If it cannot, the old file stays in use.
func (l *Log) Reopen() error {
	if l == nil {
		return nil
	}
	next, err := l.open()
	if err != nil {
		return fmt.Errorf("audit log: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next != nil {
		_ = l.next.Close() // nothing was written to it
	}
	l.next = next
	l.signal()
	return nil
}

// Close writes what is queued. An error means that some records may not be in the file.
func (l *Log) Close() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	l.closing = true
	l.signal()
	l.mu.Unlock()
	select {
	case <-l.done:
		return l.Failing()
	case <-time.After(closeWait):
		return errBehind
	}
}

func (l *Log) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) run(w *writer) {
	defer close(l.done)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		due := false
		select {
		case <-l.wake:
		case <-ticker.C:
			due = true
		}
		closing, err := l.flush(w, due)
		if closing {
			l.report(errors.Join(err, w.close()))
			return
		}
		l.report(err)
	}
}

// flush writes the queue. After a failure it tries again only when that is due, or may go differently.
func (l *Log) flush(w *writer, due bool) (closing bool, err error) {
	l.mu.Lock()
	next, closing := l.next, l.closing
	if w.err != nil && !due && !closing && next == nil {
		l.mu.Unlock()
		return false, w.err
	}
	w.records = append(w.records, l.queue...)
	if l.dropped > 0 && (w.err == nil || closing) {
		notice := Record{Time: time.Now(), Event: dropped, Messages: l.dropped}
		w.records, l.queued, l.dropped = append(w.records, notice), l.queued+notice.size(), 0
	}
	l.queue, l.next = nil, nil
	l.mu.Unlock()

	if next != nil {
		if err := w.use(next); err != nil {
			l.log.Error("the last audit file may be incomplete", "error", err)
		}
	}
	w.write(due, func(size int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.queued -= size; l.dropped > 0 {
			l.signal()
		}
	})
	return closing, w.err
}

func (l *Log) report(err error) {
	if err != nil {
		err = fmt.Errorf("the audit log cannot be written: %w", err)
	}
	l.mu.Lock()
	before := l.err
	l.err = err
	l.mu.Unlock()
	if err != nil && before == nil {
		l.log.Error("new log-ins are refused", "error", err)
	} else if err == nil && before != nil {
		l.log.Info("the audit log is written again")
	}
}
