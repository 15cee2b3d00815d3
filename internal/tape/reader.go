// Package tape reads files of JSON lines and plays them to a publisher.
package tape

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway/spillway/message"
)

const (
	// lineToMessage lets the largest message through even if every byte is written as \u0000.
	lineToMessage = 8
	readSize      = 64 << 10 // what a pipe holds
)

// Reader reads messages and notices, one a line, as soon as each line is whole.
type Reader struct {
	name    string
	scanner *bufio.Scanner
	parser  message.JSONParser
	line    int
	maxLine int
}

// NewReader reads UTF-8, or UTF-16 that starts with a byte order mark. The name is for errors.
// Once ctx is done a read returns, even if the input is a pipe on which nothing comes.
func NewReader(ctx context.Context, name string, input io.Reader, maxMessage int) *Reader {
	from, to := io.Pipe()
	context.AfterFunc(ctx, func() { to.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(to, input)
		to.CloseWithError(err)
	}()
	text := transform.NewReader(bufio.NewReaderSize(from, readSize), unicode.BOMOverride(transform.Nop))
	r := &Reader{name: name, scanner: bufio.NewScanner(text), maxLine: lineToMessage * maxMessage}
	r.scanner.Buffer(nil, r.maxLine)
	r.scanner.Split(splitLines())
	return r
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

// Read reads the next line that is not blank into d, reusing its memory. At the end it returns [io.EOF].
func (r *Reader) Read(d *message.Delivery) error {
	for r.line++; r.scanner.Scan(); r.line++ {
		line := r.scanner.Bytes()
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		err := r.parser.Parse(line, d)
		if err != nil && r.scanner.Err() != nil {
			break // the line was cut short by that
		}
		return r.place(err)
	}
	switch err := r.scanner.Err(); {
	case err == nil:
		return io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return r.place(fmt.Errorf("the line is longer than the limit of %s, which is %d times the bus's max_message",
			humanize.IBytes(uint64(r.maxLine)), lineToMessage))
	default:
		return r.place(err)
	}
}

// place puts the name of the file and the number of the last line read before an error.
func (r *Reader) place(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%d: %w", r.name, r.line, err)
}
