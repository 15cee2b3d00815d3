package stream

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/message/wire"
)

// Micros is a time as frames hold it.
func Micros(d time.Duration) uint64 { return uint64(max(d, 0).Microseconds()) }

func appendTexts(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		dst = wire.AppendBytes(dst, text)
	}
	return dst
}

func readText(r *wire.Reader, part string) string { return string(r.Bytes(part)) }

func appendList(dst []byte, texts []string) []byte {
	return appendTexts(wire.AppendUvarints(dst, uint64(len(texts))), texts...)
}

func readList(r *wire.Reader, part string) (texts []string) {
	for count := r.Uvarint(part); count > 0 && r.Err() == nil; count-- {
		texts = append(texts, readText(r, part))
	}
	return texts
}

func appendCheckpoint(dst []byte, c fanout.Checkpoint) []byte {
	return wire.AppendUvarints(binary.BigEndian.AppendUint64(dst, c.Epoch), c.State, c.Events)
}

func readCheckpoint(r *wire.Reader) fanout.Checkpoint {
	return fanout.Checkpoint{Epoch: r.Uint64("epoch"), State: r.Uvarint("state position"), Events: r.Uvarint("event position")}
}

func readID(r *wire.Reader) uint32 { return uint32(readBelow(r, "subscription", 1<<32)) }

func readInterval(r *wire.Reader, part string) time.Duration {
	return time.Duration(readBelow(r, part, math.MaxInt64/1000)) * time.Microsecond
}

func readBelow(r *wire.Reader, part string, limit uint64) uint64 {
	number := r.Uvarint(part)
	if number >= limit {
		r.Fail(part, fmt.Sprintf("must be below %d", limit))
		return 0
	}
	return number
}
