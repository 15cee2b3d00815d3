package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"
)

// chunkSize is about the most that is encoded before it is written.
const chunkSize = 256 << 10

type file interface {
	io.WriteCloser
	Sync() error
	// endsMidLine reports whether a crash or a full disk has cut the last line short.
	endsMidLine() bool
}

type diskFile struct{ *os.File }

func openFile(path string) (file, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o640)
	return diskFile{f}, err
}

// size is 0 for a pipe or a terminal, which can be neither synced nor read back.
func (f diskFile) size() int64 {
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

func (f diskFile) Sync() error {
	if f.size() == 0 {
		return nil
	}
	return f.File.Sync()
}

func (f diskFile) endsMidLine() bool {
	var last [1]byte
	_, err := f.ReadAt(last[:], f.size()-1)
	return err == nil && last[0] != '\n'
}

// writer is the part of a log that only its goroutine touches.
type writer struct {
	run      string
	file     file
	records  []Record // not yet encoded
	chunk    []byte   // whole lines
	sent     int      // how much of the chunk is in the file
	size     int      // of the chunk's records
	unsynced bool
	err      error // from the last write
}

// use moves to another file. A line that the old one has only in part is written again.
func (w *writer) use(next file) error {
	err := w.close()
	w.file, w.chunk, w.sent = next, w.chunk[bytes.LastIndexByte(w.chunk[:w.sent], '\n')+1:], 0
	if next.endsMidLine() {
		w.chunk = append(w.encode([]byte{'\n'}, Record{Time: time.Now(), Event: torn}), w.chunk...)
	}
	return err
}

// write goes on until all is written or the file fails. It passes the size of written records to release.
func (w *writer) write(sync bool, release func(size int)) {
	for w.err = nil; len(w.chunk) > 0 || len(w.records) > 0; {
		for len(w.chunk) < chunkSize && len(w.records) > 0 {
			w.chunk, w.size = w.encode(w.chunk, w.records[0]), w.size+w.records[0].size()
			w.records[0], w.records = Record{}, w.records[1:]
		}
		n, err := w.file.Write(w.chunk[w.sent:])
		if w.sent, w.unsynced, w.err = w.sent+n, true, err; err != nil {
			return
		}
		release(w.size)
		w.chunk, w.sent, w.size = w.chunk[:0], 0, 0
	}
	if w.records = nil; sync && w.unsynced {
		w.err = w.file.Sync()
		w.unsynced = w.err != nil
	}
}

func (w *writer) encode(to []byte, r Record) []byte {
	buffer := bytes.NewBuffer(to)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false) // patterns end in >
	r.Time = r.Time.UTC()
	_ = encoder.Encode(line{formatVersion, w.run, r}) // only a year past 9999 fails
	return buffer.Bytes()
}

func (w *writer) close() error {
	if w.file == nil {
		return nil
	}
	return errors.Join(w.file.Sync(), w.file.Close())
}
