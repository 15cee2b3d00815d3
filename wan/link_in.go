package wan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/internal/stream"
)

const (
	// Slot numbers lengthen a record of tiny fields, and what passes through may come from a bus with the largest messages.
	maxFrame = 4*bus.LargestMaxMessage + 64<<10
	// Before a peer is admitted it can make a gateway hold no more than this.
	maxHandshake = 256 << 10
	// A feed that a peer could not serve is asked for again after this.
	followAgain = 100 * time.Millisecond
)

// inbound is the state of reading a link.
type inbound struct {
	waiting  []byte // the start of a frame
	unpacker stream.Unpacker
	credit   credit

	intakes    map[uint64]*intake
	lastIntake uint64
	selected   *intake // whose frames are coming; nil if it has ended
}

// Receive takes bytes from the peer, and copies what it cannot use yet.
func (l *Link) Receive(data []byte, now time.Time) {
	if l.g.advance(now); l.phase == ended {
		return
	}
	l.heard = l.g.steady
	l.stats.ReceivedWireBytes += uint64(len(data))
	copied := len(l.waiting) > 0
	if copied {
		l.waiting = append(l.waiting, data...)
		data = l.waiting
	}
	rest, err := l.readFrames(data, true)
	err = cmp.Or(err, l.finishRun())
	switch reason, refused := errors.AsType[*stream.Reason](err); {
	case refused:
		l.end(reason, true)
	case err != nil:
		l.end(refusal(stream.CodeMalformed, "malformed frame at byte %d of the stream: %v", l.stats.ReceivedBytes, err), true)
	case copied && len(rest) == len(data):
	case cap(l.waiting) > 4*maxTake:
		l.waiting = slices.Clone(rest)
	default:
		l.waiting = append(l.waiting[:0], rest...)
	}
}

// finishRun applies what is left of the selected feed's messages.
func (l *Link) finishRun() error {
	if l.selected == nil {
		return nil
	}
	l.selected.feed.catchUp()
	return l.selected.fault
}

func (l *Link) readFrames(data []byte, outer bool) (rest []byte, err error) {
	var frame stream.Frame
	for count := 0; l.phase != ended; count++ {
		if count%stream.WarmAhead == 1 && l.selected != nil {
			l.selected.reader.Warm(data)
		}
		limit := maxFrame + maxTake
		if l.phase < measuring {
			if limit = maxHandshake; len(data) > 0 && data[0] != 0 {
				return nil, errors.New("not the stream protocol, which starts on channel 0")
			}
		}
		size, err := frame.Read(data, limit)
		if size == 0 {
			return data, err
		}
		if frame.Type == stream.TypePacked && outer && l.phase >= measuring {
			err = l.unpack(frame.Payload, limit)
		} else if err = l.handle(&frame, size); err == nil {
			l.stats.ReceivedBytes += uint64(size)
		}
		if data = data[size:]; err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (l *Link) unpack(payload []byte, limit int) error {
	frames, err := l.unpacker.Unpack(payload, limit)
	if err == nil {
		_, err = l.readFrames(frames, false)
	}
	return err
}

func (l *Link) handle(frame *stream.Frame, size int) error {
	switch t := frame.Type; {
	case l.phase == up && t.UsesCredit():
		l.credit.consumed += uint64(size)
		return l.handleData(frame)
	case t == stream.TypeGoodbye:
		why := stream.ReadGoodbye(frame.Payload)
		if _, said := errors.AsType[*stream.Reason](why); said {
			l.end(why, false)
			return nil
		}
		return why
	case l.phase == greeting:
		return l.greet(frame)
	case l.phase == meeting:
		return l.meet(frame)
	}
	return l.handleControl(frame)
}

func (l *Link) handleControl(frame *stream.Frame) error {
	var first, second uint64
	switch t := frame.Type; {
	case t == stream.TypePeer && l.phase == measuring:
		return l.meetAgain(frame.Payload)
	case t == stream.TypePing:
		err := stream.ReadNumbers(frame.Payload, &first)
		l.control = stream.AppendNumbers(l.control, stream.TypePong, first, l.g.clockAt(l.g.now))
		return err
	case t == stream.TypePong:
		if err := stream.ReadNumbers(frame.Payload, &first, &second); err != nil {
			return err
		}
		if l.clock.ponged(first, second); l.phase == measuring {
			return l.rise()
		}
		return nil
	case l.phase != up:
	case t == stream.TypeCredit:
		return stream.ReadNumbers(frame.Payload, &l.limit, &l.narrowed)
	case t == stream.TypeAdvert:
		advert, err := stream.ReadAdvert(frame.Payload)
		if err != nil {
			return err
		}
		return l.g.takeAdvert(advert, l)
	case t == stream.TypeEnded:
		number, _, err := stream.ReadRefusal(frame.Payload)
		if in := l.intakes[number]; in != nil && err == nil {
			in.feed.retryAt = l.g.steady + followAgain
			in.feed.leave()
		}
		return err
	}
	return frame.Type.Unknown()
}

func (l *Link) handleData(frame *stream.Frame) error {
	var first, second uint64
	switch t := frame.Type; {
	case t == stream.TypeSelect:
		err := cmp.Or(l.finishRun(), stream.ReadNumbers(frame.Payload, &first))
		if l.selected = l.intakes[first]; first > l.lastIntake {
			return fmt.Errorf("feed %d has not been followed", first)
		}
		return err
	case t == stream.TypeStamp:
		err := stream.ReadNumbers(frame.Payload, &first, &second)
		if l.credit.stamp(l.clock.queued(first), l.clock.shortest(), second != 0, l.g.steady) {
			l.clock.measured = 0
		}
		return err
	case t >= stream.TypeFollow && t <= stream.TypeOrder:
		return cmp.Or(l.finishRun(), l.handleInterest(frame))
	case l.selected != nil:
		return l.selected.reader.Apply(frame)
	case l.lastIntake == 0:
		return t.Unknown()
	}
	return nil
}

func (l *Link) follow(in *intake) {
	l.lastIntake++
	in.number, l.intakes[l.lastIntake] = l.lastIntake, in
	l.send(stream.AppendFollow(nil, in.number, in.feed.site))
}

func (l *Link) leave(in *intake) {
	if delete(l.intakes, in.number); l.selected == in {
		l.selected = nil
	}
	l.send(stream.AppendNumber(nil, stream.TypeLeave, in.number))
}
