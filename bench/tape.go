//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spillway/spillway/message"
)

func tapePath(data string) string { return filepath.Join(data, "tape", "books.jsonl") }

// measureBytes counts all that one client reads, from its handshake on. Each message
// arrives before the next is published, so no system saves bytes by batching.
func measureBytes(t *trial) (r result, err error) {
	tape, err := os.ReadFile(tapePath(t.Data))
	if err != nil {
		return r, err
	}
	out, err := openPublisher(t)
	if err != nil {
		return r, err
	}
	readers, err := newReaders(t)
	if err != nil {
		return r, err
	}
	readers.unstamped = true
	if err := errors.Join(readers.join([]string{everyTopic}, ledger{}), readers.settle()); err != nil {
		return r, err
	}
	var parser message.JSONParser
	var line message.Delivery
	for i, text := range bytes.Split(bytes.TrimSpace(tape), []byte("\n")) {
		if err = parser.Parse(text, &line); err == nil {
			err = carry(&line, out, readers, i+1)
		}
		if err != nil {
			return r, fmt.Errorf("%s:%d: %w", tapePath(t.Data), i+1, err)
		}
	}
	return result{Bytes: readers.bytes}, nil
}

func carry(line *message.Delivery, out publisher, client audience, total int) error {
	if err := out.publishLine(line); err != nil {
		return err
	}
	for deadline := clock() + silenceLimit; client.received() != total; {
		if clock() > deadline {
			return fmt.Errorf("the client has had %d messages of %d", client.received(), total)
		}
		_, err := out.flush()
		if err := errors.Join(err, client.wait(deadline)); err != nil {
			return err
		}
	}
	return nil
}
