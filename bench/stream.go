//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// streamDialect is Spillway's. It gives the credit that the real client gives for a fast reader.
type streamDialect struct{ records, everyTick bool }

func newStreamDialect(l *load) streamDialect {
	// Updates are state, which a client must ask not to have merged if it is to count them.
	return streamDialect{records: l.Fields > 0, everyTick: l.Fields > 0 || l.Method == tapeBytes}
}

func (d streamDialect) greet(r *reader, patterns []string) {
	r.limit, r.awaited = stream.MaxWindow, len(patterns)
	if r.stalled {
		r.limit = stream.FirstWindow
	}
	r.out = stream.Hello{Version: stream.Version, Credit: r.limit, Name: "bench"}.Append(r.out)
	for i := range patterns {
		r.out = stream.AppendSubscribe(r.out, uint32(i+1), &fanout.Request{EveryTick: d.everyTick, Patterns: patterns[i : i+1]})
	}
}

// beat is a probe, as the real clients send.
func (streamDialect) beat(r *reader) { r.out = stream.AppendNumber(r.out, stream.TypeProbe, 1) }

func (d streamDialect) parse(r *reader, data []byte) (used int, err error) {
	var frame stream.Frame
	for {
		size, err := frame.Read(data[used:], readSize)
		if err != nil {
			return used, err
		}
		if size == 0 {
			break
		}
		if used += size; frame.Type.UsesCredit() {
			r.consumed += uint64(size)
		}
		switch {
		case !frame.Type.IsMessage():
			err = control(r, &frame)
		case d.records:
			err = r.deliver(recordStamp(&frame))
		default: // the body ends the frame
			err = r.deliver(opaqueStamp(frame.Payload[max(0, len(frame.Payload)-opaqueSize):]))
		}
		if err != nil {
			return used, err
		}
	}
	if !r.stalled && r.limit <= r.consumed+stream.MaxWindow/2 {
		r.limit = r.consumed + stream.MaxWindow
		r.out = stream.AppendNumber(r.out, stream.TypeCredit, r.limit)
	}
	return used, nil
}

// recordStamp reads the first two fields of an image or an update.
func recordStamp(frame *stream.Frame) stamp {
	var header stream.Header
	r := wire.NewReader(frame.Payload)
	header.Read(frame.Type, &r)
	id, due := readSlot(&r), readSlot(&r)
	if r.Err() != nil {
		return stamp{}
	}
	return stamp{uint64(id), time.Duration(due)}
}

func readSlot(r *wire.Reader) int64 {
	if named := r.Uvarint("slot")&1 != 0; named {
		r.Bytes("field name")
	}
	var value message.Value
	value.Read(r)
	number, _ := value.Int()
	return number
}

func control(r *reader, frame *stream.Frame) error {
	switch frame.Type {
	case stream.TypeWelcome, stream.TypeOpen, stream.TypeClose, stream.TypePong, stream.TypeCredit, stream.TypeComplete, stream.TypeCheckpoint:
	case stream.TypeSnapshotEnd:
		r.awaited--
	case stream.TypePing:
		token, err := stream.ReadNumber(frame.Payload)
		if token != 0 {
			r.out = stream.AppendNumber(r.out, stream.TypePong, token)
		}
		return err
	case stream.TypeGoodbye:
		return stream.ReadGoodbye(frame.Payload)
	case stream.TypeEnded:
		_, reason, err := stream.ReadRefusal(frame.Payload)
		return errors.Join(reason, err)
	case stream.TypeLost, stream.TypeGap:
		return fmt.Errorf("missing: the server reports a gap (% x)", frame.Payload)
	default:
		return frame.Type.Unknown()
	}
	return nil
}
