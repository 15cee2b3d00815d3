// Package sender numbers blocks, packs them into packets, keeps those for a while and
// repairs their loss. It does no I/O of its own and reads no clock.
package sender

import (
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/pace"
	"github.com/spillway/spillway/internal/bus/settings"
)

const (
	// A heartbeat soon after the last data shows a receiver that the tail was lost.
	firstHeartbeat = 2 * time.Millisecond
	// A new receiver hears of every session three times before it says that it knows them all.
	idleHeartbeat = 100 * time.Millisecond
	// The end of a session is repeated a dozen times in the default linger.
	endHeartbeat = 25 * time.Millisecond

	// Every packet keeps room for the shortest padding block.
	minPadding = mold.LengthSize + 1
	// A block is split between packets sooner than leave this part of one unused.
	maxWasteDivisor = 8
)

// Session is the stream of one publisher on one group.
type Session struct {
	ID        mold.Session
	Refreshes Refreshes

	group      int
	out        medium.Sender
	sent       *Traffic
	packetSize int
	pad        bool

	window    window
	chunk     *chunk // the newest; only it has unsent packets
	unsent    int    // the number of them
	room      int    // bytes left in the last, or 0 if it takes no more blocks
	next      uint64
	ended     bool
	heartbeat pace.Backoff
	lastData  time.Duration

	batch   [][]byte
	scratch []byte
}

// Traffic counts what has been sent.
type Traffic struct{ Batches, Packets, Bytes uint64 }

// NewSession starts a stream, whose first heartbeat is due at once. It adds its first transmissions to sent.
func NewSession(id mold.Session, group int, s *settings.Settings, out medium.Sender, sent *Traffic, now time.Duration) *Session {
	session := &Session{
		ID: id, group: group, out: out, sent: sent, packetSize: s.PacketSize, pad: s.Pad,
		window: window{chunkSize: medium.BatchSize(s.PacketSize) * s.PacketSize, limit: s.Window, oldest: mold.First},
		chunk:  &chunk{}, next: mold.First, lastData: -pace.Never,
	}
	session.heartbeat.Start(now, firstHeartbeat)
	return session
}

// Next returns the number that the next block will have, or one that is lower.
func (s *Session) Next() uint64 { return s.next }

// LastData returns when a block was last sent for the first time.
func (s *Session) LastData() time.Duration { return s.lastData }

// Append adds a block of any size to the stream, and returns the bytes of packet that this
// took. It sends only when a whole batch is waiting; the rest waits for [Session.Flush].
func (s *Session) Append(data []byte, now time.Duration) (cost int) {
	if size := mold.LengthSize + len(data); size > s.room {
		if s.room < s.packetSize/maxWasteDivisor {
			cost = s.openPacket(now)
		}
		if size > s.room {
			return cost + s.appendFragments(data, now)
		}
	}
	return cost + s.put(nil, data)
}

func (s *Session) appendFragments(data []byte, now time.Duration) (cost int) {
	s.scratch = block.AppendFirstFragment(s.scratch[:0], len(data))
	for {
		size := min(len(data), s.room-mold.LengthSize-len(s.scratch))
		cost += s.put(s.scratch, data[:size])
		if data = data[size:]; len(data) == 0 {
			return cost
		}
		cost += s.openPacket(now)
		s.scratch = append(s.scratch[:0], block.NextFragment)
	}
}

// put adds one block, given in two parts, to the open packet.
func (s *Session) put(head, tail []byte) (cost int) {
	size := len(head) + len(tail)
	data := mold.AppendLength(s.chunk.data, size)
	if len(head) > 0 {
		data = append(data, head...)
	}
	data = append(data, tail...)
	s.chunk.data = data
	s.room -= mold.LengthSize + size
	s.next++
	return mold.LengthSize + size
}

// The type of a padding block, and zeros enough for the largest packet.
var padding = [2048]byte{block.Padding}

func (s *Session) openPacket(now time.Duration) (cost int) {
	if s.unsent > 0 {
		if s.pad {
			cost = s.put(nil, padding[:s.room+minPadding-mold.LengthSize])
		}
		s.closePacket()
	}
	if cap(s.chunk.data)-len(s.chunk.data) < s.packetSize {
		s.send(now)
		s.chunk = s.window.grow()
	}
	c := s.chunk
	c.packets = append(c.packets, packet{seq: s.next, offset: uint16(len(c.data))})
	c.data = mold.Header{Session: s.ID, Seq: s.next}.Append(c.data)
	s.room = s.packetSize - mold.HeaderSize - minPadding
	s.unsent++
	return cost + mold.HeaderSize
}

func (s *Session) closePacket() {
	p := s.chunk.last()
	p.size, p.count, s.room = uint16(len(s.chunk.data))-p.offset, uint16(s.next-p.seq), 0
	mold.SetCount(s.chunk.bytes(p), p.count)
}

// Flush sends all that has been appended.
func (s *Session) Flush(now time.Duration) {
	if s.unsent > 0 {
		s.closePacket()
		s.send(now)
	}
}

func (s *Session) send(now time.Duration) {
	if s.unsent == 0 {
		return
	}
	s.batch = s.batch[:0]
	for at := len(s.chunk.packets) - s.unsent; at < len(s.chunk.packets); at++ {
		p := &s.chunk.packets[at]
		p.sent = now
		s.batch = append(s.batch, s.chunk.bytes(p))
		s.sent.Packets++
		s.sent.Bytes += uint64(p.size)
	}
	s.out.SendAll(s.group, s.batch)
	s.sent.Batches++
	s.unsent, s.lastData = 0, now
	if s.heartbeat.Start(now+firstHeartbeat, 2*firstHeartbeat); s.ID[0] == mold.Gateway { // the next presence will do
		s.heartbeat.Start(now+2*idleHeartbeat, idleHeartbeat)
	}
}

// End sends what is waiting and makes every later heartbeat an end of session, the first at once.
func (s *Session) End(now time.Duration) {
	s.Flush(now)
	s.ended = true
	s.heartbeat.Start(now, firstHeartbeat)
	s.Tick(now)
}

// Tick sends what is waiting, and a heartbeat if one is due.
func (s *Session) Tick(now time.Duration) {
	s.Flush(now)
	header, longest := mold.Header{Session: s.ID, Seq: s.next}, idleHeartbeat
	if s.ended {
		header.Count, longest = mold.EndOfSession, endHeartbeat
	}
	if s.heartbeat.Fire(now, longest) {
		s.scratch = header.Append(s.scratch[:0])
		s.out.SendAll(s.group, s.alone(s.scratch))
	}
}

// Deadline returns when the next heartbeat is due.
func (s *Session) Deadline() time.Duration { return s.heartbeat.Due }

// Welcome tells a receiver where the stream stood when it began to listen.
func (s *Session) Welcome(to medium.Address, join block.Join, now time.Duration) {
	s.Flush(now)
	welcome := block.Welcome{Join: join, Start: s.next}
	if join.Listened > 0 {
		welcome.Start, welcome.Gone = s.window.sentSince(now-join.Listened, s.next)
	}
	s.scratch = mold.AppendUnsequenced(s.scratch[:0], s.ID, welcome.Append(nil))
	s.out.SendTo(to, s.alone(s.scratch))
}

// sayGone tells a receiver the oldest block that can still be repaired.
func (s *Session) sayGone(to medium.Address) {
	s.scratch = mold.Header{Session: s.ID, Seq: s.window.oldest}.Append(s.scratch[:0])
	s.out.SendTo(to, s.alone(s.scratch))
}

func (s *Session) alone(packet []byte) [][]byte {
	s.batch = append(s.batch[:0], packet)
	return s.batch
}
