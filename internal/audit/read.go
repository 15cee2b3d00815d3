package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// read passes each record of a log, which may be compressed, to take.
// It passes over lines that a crash or a full disk cut short, and returns their numbers.
func read(name string, input io.Reader, take func(*line)) (cut []int, err error) {
	if input, err = decompress(input); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxQueued)
	ended := false // whether the current line has its line end
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, text, err := bufio.ScanLines(data, atEOF)
		ended = advance > 0 && data[advance-1] == '\n'
		return advance, text, err
	})
	var damage error // in the last line; the next may explain it
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		l, err := parse(lines.Bytes())
		if damage != nil && (err != nil || l.Event != torn) {
			return nil, damage
		}
		if damage = nil; err == nil {
			take(l)
			continue
		}
		if cut = append(cut, number); ended || !mayBeTorn(lines.Bytes()) {
			damage = fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return cut, damage
}

func decompress(input io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(input)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

// mayBeTorn reports whether text could be the start of a record. A crash may leave zeros after it.
func mayBeTorn(text []byte) bool {
	const start = `{"v":`
	text = bytes.TrimRight(text, "\x00")
	return !json.Valid(text) && (bytes.HasPrefix(text, []byte(start)) || bytes.HasPrefix([]byte(start), text))
}

func parse(text []byte) (*line, error) {
	var l line
	err := json.Unmarshal(text, &l)
	if l.Version > formatVersion {
		return nil, fmt.Errorf("the record has version %d, and this program reads only version %d", l.Version, formatVersion)
	}
	if err != nil || l.Version < 1 || l.Event == "" || l.Time.IsZero() {
		return nil, fmt.Errorf("the line is damaged, or is not an audit record: %w", cmp.Or(err, errors.New(`it lacks "v", "time" or "event"`)))
	}
	return &l, nil
}
