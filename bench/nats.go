//go:build linux

package main

import (
	"bytes"
	"fmt"
)

const natsConnect = `CONNECT {"verbose":false,"pedantic":false,"echo":false,"protocol":1}` + lineEnd

func appendNATSPublish(dst []byte, topic string, body []byte) []byte {
	return appendSized(append(append(append(dst, "PUB "...), topic...), ' '), body)
}

type natsDialect struct{ records bool }

func (natsDialect) greet(r *reader, patterns []string) {
	r.out = append(r.out, natsConnect...)
	for i, pattern := range patterns {
		r.out = fmt.Appendf(r.out, "SUB %s %d\r\n", pattern, i+1)
	}
	r.out, r.awaited = append(r.out, "PING\r\n"...), 1
}

// beat speaks only for a stalled reader, whose failed write is how it learns that it was cut off.
func (natsDialect) beat(r *reader) {
	if r.stalled {
		r.out = append(r.out, "PONG\r\n"...)
	}
}

func (d natsDialect) parse(r *reader, data []byte) (used int, err error) {
	for err == nil {
		rest := data[used:]
		size := bytes.IndexByte(rest, '\n') + 1
		if size == 0 {
			break
		}
		switch line := rest[:size]; {
		case bytes.HasPrefix(line, []byte("MSG ")):
			length, _ := digits(line, bytes.LastIndexByte(line, ' ')+1)
			if size += length + len(lineEnd); size > len(rest) {
				return used, nil
			}
			err = r.deliver(peerStamp(rest[len(line):][:length], d.records))
		case bytes.HasPrefix(line, []byte("PONG")):
			r.awaited--
		case !bytes.HasPrefix(line, []byte("PING")) && !bytes.HasPrefix(line, []byte("INFO ")):
			err = fmt.Errorf("NATS says %.100q", line)
		}
		used += size
	}
	return used, err
}
