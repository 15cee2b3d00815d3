//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/spillway/spillway/message"
)

const opaqueSize = 100

var processStart = time.Now()

// clock is the time that stamps are in. It means nothing to another process.
func clock() time.Duration { return time.Since(processStart) }

// stamp starts every body. The zero stamp is one that could not be read.
type stamp struct {
	id  uint64 // the sequence within the topic, from 1, above the topic's number
	due time.Duration
}

const topicBits = 16

func newStamp(topic int, seq uint32, due time.Duration) stamp {
	return stamp{uint64(seq)<<topicBits | uint64(topic), due}
}

func (s stamp) topic() int  { return int(s.id & (1<<topicBits - 1)) }
func (s stamp) seq() uint32 { return uint32(s.id >> topicBits) }

// The fields of a record that hold its stamp, and how they start its JSON form.
const (
	idField, dueField = "id", "due"
	idKey, dueKey     = `{"id":`, `,"due":`
)

func opaqueStamp(body []byte) stamp {
	if len(body) != opaqueSize {
		return stamp{}
	}
	return stamp{binary.LittleEndian.Uint64(body), time.Duration(binary.LittleEndian.Uint64(body[8:]))}
}

// jsonStamp reads no further than the stamp: the peers are not charged for decoding JSON.
func jsonStamp(body []byte) stamp {
	id, end := digits(body, len(idKey))
	due, end := digits(body, end+len(dueKey))
	if end >= len(body) {
		return stamp{}
	}
	return stamp{uint64(id), time.Duration(due)}
}

// peerStamp reads a body that came through NATS or Redis.
func peerStamp(body []byte, records bool) stamp {
	if records {
		return jsonStamp(body)
	}
	return opaqueStamp(body)
}

func deliveryStamp(d *message.Delivery) stamp {
	if d.Data != nil {
		return opaqueStamp(d.Data)
	}
	id, _ := d.Changed.Get(idField).Int()
	due, _ := d.Changed.Get(dueField).Int()
	return stamp{uint64(id), time.Duration(due)}
}

// digits reads the decimal number at an offset and returns the offset after it.
func digits(data []byte, at int) (number, end int) {
	for ; at < len(data) && data[at]-'0' <= 9; at++ {
		number = number*10 + int(data[at]-'0')
	}
	return number, at
}

// variants is how many sets of prices a topic goes through, so that each update changes every field.
const variants = 8

// bodies makes a load's messages with no allocation. Each is good until the next.
type bodies struct {
	names   []string
	events  int // as in the load
	message message.Message
	opaque  []byte
	records []message.Record
	tails   [][]byte // the records in JSON, from after the stamp
	json    []byte
}

func newBodies(l *load) *bodies {
	b := &bodies{events: l.Events, opaque: bytes.Repeat([]byte{'x'}, opaqueSize)}
	for topic := range l.Topics {
		b.names = append(b.names, topicName(topic))
	}
	switch {
	case l.Fields > 0:
		b.addRecords(l.Fields)
	case l.State:
		b.message.Kind = message.Image
	default:
		b.message.Kind = message.Event
	}
	return b
}

// addRecords makes records that hold, after the stamp, prices and sizes in turn.
func (b *bodies) addRecords(fields int) {
	random := rand.New(rand.NewPCG(3, 4))
	for variant := range int64(variants) {
		record := message.Record{{Name: idField}, {Name: dueField}}
		for i := range fields - len(record) {
			fresh := random.Int64N(100)*variants + variant
			field := message.Field{Name: fmt.Sprint("bid", i/2), Value: message.Dec(18_000+fresh, -2)}
			if i%2 == 1 {
				field = message.Field{Name: fmt.Sprint("size", i/2), Value: message.Int(fresh)}
			}
			record = append(record, field)
		}
		b.records = append(b.records, record)
		b.tails = append(b.tails, []byte(","+record[2:].String()[1:]))
	}
}

func (b *bodies) stampOpaque(s stamp) []byte {
	binary.LittleEndian.PutUint64(b.opaque, s.id)
	binary.LittleEndian.PutUint64(b.opaque[8:], uint64(s.due))
	return b.opaque
}

func (b *bodies) forSpillway(s stamp) *message.Message {
	b.message.Topic = b.names[s.topic()]
	if b.records == nil {
		b.message.Data = b.stampOpaque(s)
		return &b.message
	}
	record := b.records[s.seq()%variants]
	record[0].Value, record[1].Value = message.Int(int64(s.id)), message.Int(int64(s.due))
	if b.message.Fields, b.message.Kind = record, message.Update; s.topic() < b.events {
		b.message.Kind = message.Event
	}
	return &b.message
}

func (b *bodies) forPeer(s stamp) (topic string, body []byte) {
	if b.records == nil {
		return b.names[s.topic()], b.stampOpaque(s)
	}
	b.json = strconv.AppendUint(append(b.json[:0], idKey...), s.id, 10)
	b.json = strconv.AppendInt(append(b.json, dueKey...), int64(s.due), 10)
	b.json = append(b.json, b.tails[s.seq()%variants]...)
	return b.names[s.topic()], b.json
}

// sequencer picks each message's topic, at random but the same for every system.
type sequencer struct {
	random *rand.PCG
	last   []uint32 // by topic
}

func newSequencer(topics int) *sequencer {
	return &sequencer{rand.NewPCG(5, 6), make([]uint32, topics)}
}

func (q *sequencer) next(due time.Duration) stamp {
	topic := int(q.random.Uint64() >> 32 * uint64(len(q.last)) >> 32)
	q.last[topic]++
	return newStamp(topic, q.last[topic], due)
}
