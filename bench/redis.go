//go:build linux

package main

import (
	"bytes"
	"fmt"
)

// redisNoReplies spares the server an answer to each PUBLISH.
const redisNoReplies = "CLIENT REPLY OFF" + lineEnd

func appendRedisPublish(dst []byte, topic string, body []byte) []byte {
	dst = appendSized(append(dst, "*3\r\n$7\r\nPUBLISH\r\n$"...), topic)
	return appendSized(append(dst, '$'), body)
}

// redisTransactions makes one transaction of all that is published between two flushes.
type redisTransactions struct {
	*peerPublisher
	open bool
}

func (p *redisTransactions) publish(s stamp) error {
	if !p.open {
		p.out, p.open = append(p.out, "MULTI\r\n"...), true
	}
	return p.peerPublisher.publish(s)
}

func (p *redisTransactions) flush() (done bool, err error) {
	if p.open {
		p.out, p.open = append(p.out, "EXEC\r\n"...), false
	}
	return p.peerPublisher.flush()
}

type redisDialect struct{ records bool }

func (redisDialect) greet(r *reader, patterns []string) {
	r.awaited = len(patterns)
	if patterns[0] == everyTopic {
		r.out = append(r.out, "PSUBSCRIBE md.*\r\n"...)
		return
	}
	r.out = fmt.Appendf(r.out, "*%d\r\n$9\r\nSUBSCRIBE\r\n", 1+len(patterns))
	for _, pattern := range patterns {
		r.out = appendSized(append(r.out, '$'), pattern)
	}
}

// beat speaks only for a stalled reader, whose failed write is how it learns that it was cut off.
func (redisDialect) beat(r *reader) {
	if r.stalled {
		r.out = append(r.out, lineEnd...) // an empty command, which has no answer
	}
}

// parse reads arrays whose last item is a message's body, or the count that confirms a subscription.
func (d redisDialect) parse(r *reader, data []byte) (used int, err error) {
	for err == nil && used < len(data) {
		if data[used] != '*' {
			line, _, _ := bytes.Cut(data[used:], []byte(lineEnd))
			return used, fmt.Errorf("unexpected answer from Redis: %.100q", line)
		}
		items, at := digits(data, used+1)
		at += len(lineEnd)
		var number int
		var bulk bool
		for range items {
			if at >= len(data) {
				return used, nil
			}
			bulk = data[at] == '$'
			number, at = digits(data, at+1)
			if at += len(lineEnd); bulk {
				at += number + len(lineEnd)
			}
		}
		switch {
		case at > len(data):
			return used, nil
		case bulk:
			err = r.deliver(peerStamp(data[at-len(lineEnd)-number:][:number], d.records))
		default:
			r.awaited--
		}
		used = at
	}
	return used, err
}
