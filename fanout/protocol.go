package fanout

import (
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
)

// Format encodes for one protocol. Clients whose formats are equal share each encoded body.
// A channel is one topic of one subscription; its number is at least 1 and is reused after a close.
type Format interface {
	// These append a body, which holds nothing that depends on the client.
	AppendEvent(dst []byte, event *message.Envelope) []byte
	AppendImage(dst []byte, state *cache.State, slots []int32) []byte
	// AppendSame stands for the image that a resumed subscription already has.
	AppendSame(dst []byte, state *cache.State) []byte
	// AppendUpdate is for a reader who holds the version since. With no slots, only the status may be new.
	AppendUpdate(dst []byte, state *cache.State, slots []int32, since table.Version) []byte
	AppendDelete(dst []byte, deletion *cache.State) []byte
	AppendLost(dst []byte, count uint64, cause message.Cause) []byte

	// These append whole frames for one client.
	AppendDelivery(dst []byte, channel uint32, body []byte) []byte
	AppendOpen(dst []byte, channel, subscription uint32, topic string) []byte
	AppendClose(dst []byte, channel uint32) []byte
	AppendSnapshotEnd(dst []byte, subscription uint32, complete bool, at Checkpoint) []byte
	AppendCheckpoint(dst []byte, token uint64, at Checkpoint) []byte
	// AppendDenied says that a topic or pattern is not allowed. It also frees the channel, unless that is 0.
	AppendDenied(dst []byte, subscription, channel uint32, name string) []byte
	// AppendComplete says that the subscriptions whose snapshots were incomplete now have every topic.
	AppendComplete(dst []byte) []byte
	// AppendGap is for one subscription or, if that is 0, for each that overlaps the patterns.
	AppendGap(dst []byte, subscription uint32, patterns []string, count uint64, cause message.Cause) []byte
}

// Conn is the engine's view of a connection. Its methods must not call the engine.
type Conn interface {
	// Room returns how many bytes the connection can take. While it is above zero the engine
	// may start a frame of any size. After it has been zero, call [Client.Wake] when it rises.
	Room() int
	// Write takes whole frames, and copies what it cannot send at once.
	Write(frames []byte)
	// Ended says that the engine has ended a subscription.
	Ended(subscription uint32, why error)
}

// Account says what became of each message that matched a client's subscriptions:
// Matched = Delivered + Merged + Withheld + Lost + Pending.
type Account struct {
	Matched   uint64 // a snapshot's image and a change of status count as one each
	Delivered uint64
	Merged    uint64 // overtaken by a later change of the same topic
	Withheld  uint64 // expired, revoked, or still pending when the subscription ended
	Lost      uint64 // dropped from a full queue, and reported
	Pending   uint64 // waiting to be written, or to be reported lost
	// LostUpstream counts the events that the client was told never reached this server.
	LostUpstream uint64
}

// Add adds another account to a.
func (a *Account) Add(other Account) {
	a.Matched += other.Matched
	a.Delivered += other.Delivered
	a.Merged += other.Merged
	a.Withheld += other.Withheld
	a.Lost += other.Lost
	a.Pending += other.Pending
	a.LostUpstream += other.LostUpstream
}

// settle moves count messages from Pending to one of the other totals.
func (a *Account) settle(total *uint64, count uint64) {
	a.Pending -= count
	*total += count
}
