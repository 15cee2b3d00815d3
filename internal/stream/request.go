package stream

import (
	"encoding/binary"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

const (
	flagEveryTick = 1 << iota
	flagResume
	flagMoved
	flagNamesOnly
	flagUnknown
)

// AppendSubscribe appends a request, whose id must be higher than any before it on the connection.
func AppendSubscribe(dst []byte, id uint32, request *fanout.Request) []byte {
	var flags uint64
	if request.EveryTick {
		flags = flagEveryTick
	}
	if request.NamesOnly {
		flags |= flagNamesOnly
	}
	if request.Resume != nil {
		if flags |= flagResume; request.Resume.Moved {
			flags |= flagMoved
		}
	}
	dst, start := begin(dst, 0, TypeSubscribe)
	dst = wire.AppendUvarints(dst, uint64(id), flags, Micros(request.Interval))
	dst = appendList(appendList(dst, request.Patterns), request.Fields)
	if from := request.Resume; from != nil {
		dst = wire.AppendUvarints(appendCheckpoint(dst, from.Checkpoint), Micros(from.LookBack))
	}
	return end(dst, start)
}

// ReadSubscribe decodes a payload. It leaves the spelling of patterns and fields to the caller.
func ReadSubscribe(payload []byte) (id uint32, request fanout.Request, err error) {
	r := wire.NewReader(payload)
	// An unknown flag asks for something that would silently not be given.
	id, flags := readID(&r), readBelow(&r, "flags", flagUnknown)
	request.EveryTick, request.Interval = flags&flagEveryTick != 0, readInterval(&r, "interval")
	request.NamesOnly = flags&flagNamesOnly != 0
	request.Patterns, request.Fields = readList(&r, "patterns"), readList(&r, "fields")
	if flags&flagResume != 0 {
		request.Resume = &fanout.Resume{Checkpoint: readCheckpoint(&r), LookBack: readInterval(&r, "look-back"), Moved: flags&flagMoved != 0}
	}
	return id, request, r.Err()
}

// AppendModify appends the frame that gives a subscription a new shape.
func AppendModify(dst []byte, id uint32, shape fanout.Shape) []byte {
	dst, start := begin(dst, 0, TypeModify)
	return end(appendList(wire.AppendUvarints(dst, uint64(id), Micros(shape.Interval)), shape.Fields), start)
}

// ReadModify decodes a payload.
func ReadModify(payload []byte) (id uint32, shape fanout.Shape, err error) {
	r := wire.NewReader(payload)
	id, shape = readID(&r), fanout.Shape{Interval: readInterval(&r, "interval"), Fields: readList(&r, "fields")}
	return id, shape, r.Err()
}

// AppendPublish appends a message whose shape has been checked. It also returns its envelope.
func AppendPublish(dst []byte, author, number uint64, m *message.Message) (_, envelope []byte) {
	e := message.Envelope{
		Kind: m.Kind, Opaque: m.Data != nil, Stale: m.Stale, Topic: []byte(m.Topic),
		Origin: message.Origin(author), Seq: number, Extensions: []byte(m.Extensions), Body: m.Data,
	}
	if m.Kind == message.Update {
		e.Base = number - 1
	}
	dst, start := begin(dst, 0, TypePublish)
	header := len(dst)
	dst = m.Fields.Append(e.Append(dst))
	size := len(dst) - header
	dst = end(dst, start)
	return dst, dst[len(dst)-size:]
}

// AppendAuthorEnd appends the frame that says that an author will publish no more.
func AppendAuthorEnd(dst []byte, author uint64) []byte {
	dst, start := begin(dst, 0, TypeAuthorEnd)
	return end(binary.BigEndian.AppendUint64(dst, author), start)
}

// ReadAuthorEnd decodes a payload.
func ReadAuthorEnd(payload []byte) (author uint64, err error) {
	r := wire.NewReader(payload)
	author = r.Uint64("author")
	return author, r.Err()
}
