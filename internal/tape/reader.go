// Package tape plays files of JSON lines to a publisher.
//
// One goroutine reads and parses, which is half of the work, and the caller's publishes. Order is kept.
package tape

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway/spillway/message"
)

const (
	// lineToMessage lets the largest message through even if every byte is written as \u0000.
	lineToMessage = 8
	readSize      = 256 << 10
	batches       = 3 // one being filled, one being played, and one so that neither waits
)

type line struct {
	message.Delivery
	number int
}

// batch holds the lines that one read completed.
type batch struct {
	lines []line
	last  bool
	// The last batch may be followed by a fault, in the line of this number.
	err    error
	number int
}

// reader parses ahead of the player. The batches go round, so that their memory is reused.
type reader struct {
	ctx          context.Context
	input        io.Reader
	filling      *batch
	full, played chan *batch
}

// startReader reads UTF-8, or UTF-16 that starts with a byte order mark, until ctx is done.
func startReader(ctx context.Context, input io.Reader, maxMessage int) *reader {
	r := &reader{ctx: ctx, input: input, filling: new(batch), full: make(chan *batch, batches), played: make(chan *batch, batches)}
	for range batches - 1 {
		r.played <- new(batch)
	}
	go func() {
		number, err := r.parse(lineToMessage * maxMessage)
		r.filling.last, r.filling.number, r.filling.err = true, number, err
		r.full <- r.filling
	}()
	return r
}

func (r *reader) parse(maxLine int) (number int, err error) {
	scanner := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(r, readSize), unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, maxLine)
	scanner.Split(splitLines())
	var parser message.JSONParser
	for number = 1; scanner.Scan() && scanner.Err() == nil; number++ { // a failed read cuts its line short
		if len(bytes.TrimSpace(scanner.Bytes())) == 0 {
			continue
		}
		lines := slices.Grow(r.filling.lines, 1)[:len(r.filling.lines)+1]
		next := &lines[len(lines)-1]
		if err := parser.Parse(scanner.Bytes(), &next.Delivery); err != nil {
			return number, err
		}
		next.number, r.filling.lines = number, lines
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return number, fmt.Errorf("the line is longer than the limit of %s, which is %d times the bus's max_message",
			humanize.IBytes(uint64(maxLine)), lineToMessage)
	}
	return number, scanner.Err()
}

// Read first hands over the lines so far, since more input may be long in coming.
func (r *reader) Read(into []byte) (int, error) {
	if len(r.filling.lines) > 0 {
		select {
		case spare := <-r.played:
			r.full <- r.filling
			r.filling, spare.lines = spare, spare.lines[:0]
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		}
	}
	return r.input.Read(into)
}

// splitLines is [bufio.ScanLines], but does not search a long line from its start after every read.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}
