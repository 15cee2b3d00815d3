//go:build linux

package main

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

const centrifugoPath = "/connection/websocket?format=protobuf"

// The field numbers of Centrifugo's client protocol.
const (
	commandID, commandConnect, commandSubscribe, commandPublish = 1, 4, 5, 7
	requestChannel, publishData, subscribeFlags                 = 1, 2, 14
	replyID, replyError, replyPush                              = 1, 2, 4
	pushPublication, publicationData                            = 4, 4

	// compactChannels has a push name its channel by number, which is Centrifugo's smallest form.
	compactChannels = 1
)

func appendField[T string | []byte](dst []byte, number protowire.Number, value T) []byte {
	dst = protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.BytesType), uint64(len(value)))
	return append(dst, value...)
}

func appendVarintField(dst []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), value)
}

// appendCommand gives each the same id, since replies are only counted.
func appendCommand(dst []byte, kind protowire.Number, request []byte) []byte {
	var room [256]byte
	return protowire.AppendBytes(dst, appendField(appendVarintField(room[:0], commandID, 1), kind, request))
}

func appendCentrifugoPublish(dst []byte, topic string, body []byte) []byte {
	var room [256]byte
	return appendCommand(dst, commandPublish, appendField(appendField(room[:0], requestChannel, topic), publishData, body))
}

// findField returns the first field of a number, without its length.
func findField(message []byte, wanted protowire.Number) (value []byte, found bool) {
	for {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, false
		}
		if number == wanted {
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			}
			return value, true
		}
		message = message[size:]
	}
}

type centrifugoDialect struct{ records bool }

func (centrifugoDialect) greet(r *reader, patterns []string) {
	r.out, r.awaited = appendCommand(r.out, commandConnect, nil), 1+len(patterns)
	for _, pattern := range patterns {
		r.out = appendCommand(r.out, commandSubscribe, appendVarintField(appendField(nil, requestChannel, pattern), subscribeFlags, compactChannels))
	}
}

func (centrifugoDialect) beat(*reader) {}

func (d centrifugoDialect) parse(r *reader, data []byte) (used int, err error) {
	for err == nil {
		reply, size := protowire.ConsumeBytes(data[used:])
		if size < 0 {
			break
		}
		used += size
		if push, pushed := findField(reply, replyPush); pushed {
			publication, _ := findField(push, pushPublication)
			body, _ := findField(publication, publicationData)
			err = r.deliver(peerStamp(body, d.records))
		} else if text, failed := findField(reply, replyError); failed {
			err = fmt.Errorf("the answer of Centrifugo is %.100q", text)
		} else if _, answer := findField(reply, replyID); answer {
			r.awaited--
		}
	}
	return used, err
}

// centrifugoPublisher is a client that pipelines its commands, which costs Centrifugo less than its HTTP API does.
type centrifugoPublisher struct {
	*peerPublisher
	replies []byte
}

// commandsPerMessage, in bytes, keeps the transport from splitting a command between two WebSocket messages.
const commandsPerMessage = 16 << 10

func (p *centrifugoPublisher) publish(s stamp) error {
	if err := p.peerPublisher.publish(s); err != nil || len(p.out) < commandsPerMessage {
		return err
	}
	_, err := p.peerPublisher.flush()
	return err
}

// flush also discards the replies. A publish that was refused shows as missing deliveries.
func (p *centrifugoPublisher) flush() (done bool, err error) {
	for more := true; more; {
		if _, more, err = p.link.read(p.replies); err != nil {
			return false, err
		}
	}
	return p.peerPublisher.flush()
}
