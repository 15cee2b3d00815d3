// Package input defines what a bus receiver hands to a cache: the ordered content
// of each session, and what the receiver has found out about that session.
package input

// Source numbers a session within one receiver. A number is never used twice.
type Source uint64

// Kind says what an [Input] is, and what its payload holds.
type Kind uint8

// The content of a session, in its order.
const (
	// Message holds a [message.Envelope], not yet checked. A refresh repeats
	// state as images and deletes with their original identity.
	Message Kind = iota + 1
	// Position is part of a refresh. It holds the envelope of a topic's last event, without a body.
	Position
	// Release holds an envelope without a body, for a topic that the publisher has forgotten and will not
	// refresh: a deleted one, an idle one of events, or the image of an author that has gone for the stale cause.
	Release
	// RefreshStart and RefreshEnd enclose a refresh that covers all the receiver's patterns.
	// Any topic of the source with no Message or Position between them is gone. Other refreshes
	// come without marks, and a refresh that a Gap cuts has no RefreshEnd.
	RefreshStart
	RefreshEnd
)

// What the receiver knows of a session.
const (
	// Opened or Joined comes first. After Opened nothing has been missed; after Joined
	// the session began before the receiver did, and a refresh is on its way.
	Opened Kind = iota + 16
	Joined
	// Gap stands where packets are lost for good; a refresh is on its way. It holds
	// the patterns of the session's group, separated by spaces.
	Gap
	// Silent says that nothing has been heard for too long.
	Silent
	// Resumed follows Silent once the session is heard again and all it sent
	// meanwhile has been delivered or declared a Gap.
	Resumed
	// Ended comes last if the publisher closed, after all that it sent.
	Ended
	// Abandoned comes last if a session stayed silent. Its tail may be lost, so it holds what a Gap does.
	Abandoned
)

// Synced belongs to no source and comes once: the receiver has listened long enough to know
// the live sessions, and each has been refreshed, or the deadline for that has passed.
const Synced Kind = 32

// Input is one step of a source. Its payload is valid only during the call that passes it.
type Input struct {
	Source  Source
	Kind    Kind
	Payload []byte
}
