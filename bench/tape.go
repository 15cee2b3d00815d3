//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spillway/spillway/message"
)

func tapePath(data string) string { return filepath.Join(data, "tape", "books.jsonl") }

func readTape(data string) (lines []*message.Delivery, err error) {
	tape, err := os.ReadFile(tapePath(data))
	if err != nil {
		return nil, err
	}
	var parser message.JSONParser
	var line message.Delivery
	for i, text := range bytes.Split(bytes.TrimSpace(tape), []byte("\n")) {
		if err := parser.Parse(text, &line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", tapePath(data), i+1, err)
		}
		lines = append(lines, line.Clone())
	}
	return lines, nil
}

// measureBytes counts all that one client reads, from its handshake on. Each message
// arrives before the next is published, so no system saves bytes by batching.
func measureBytes(t *trial) (r result, err error) {
	tape, err := readTape(t.Data)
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
	err = playSingly(tape, out, readers)
	return result{Bytes: readers.bytes}, err
}

// measureLinkBytes counts all that the link has carried, both ways and from its handshake on.
func measureLinkBytes(t *trial) (r result, err error) {
	tape, err := readTape(t.Data)
	if err != nil {
		return r, err
	}
	out, err := openPublisher(t)
	if err != nil {
		return r, err
	}
	var client crowd
	if err := listenFar(t, everyTopic, application{client.count, client.fail}); err != nil {
		return r, err
	}
	if t.Speed == 0 {
		err = playSingly(tape, out, &client)
	} else {
		err = playAt(t.Speed, tape, out, &client)
	}
	if err != nil {
		return r, err
	}
	r.Bytes, err = carriedBytes(t)
	return r, err
}

func playSingly(tape []*message.Delivery, out publisher, client audience) error {
	for i, line := range tape {
		if err := errors.Join(out.publishLine(line), awaitDeliveries(out, client, i+1)); err != nil {
			return err
		}
	}
	return nil
}

// playAt plays a tape at a multiple of its own pace.
func playAt(speed float64, tape []*message.Delivery, out publisher, client audience) error {
	start := clock()
	for _, line := range tape {
		if due := start + time.Duration(float64(line.Time.Sub(tape[0].Time))/speed); due > clock() {
			if _, err := out.flush(); err != nil {
				return err
			}
			time.Sleep(due - clock())
		}
		if err := out.publishLine(line); err != nil {
			return err
		}
	}
	return awaitDeliveries(out, client, len(tape))
}

func awaitDeliveries(out publisher, client audience, total int) error {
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
