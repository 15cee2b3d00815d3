package message

import "slices"

// Cause is why state is stale, or why messages were lost.
type Cause uint8

// The causes. Their numbers are part of the binary formats.
const (
	Live            Cause = iota // not stale
	SourceDown                   // the publisher says so: it has lost the exchange
	PublisherSilent              // its heartbeats have stopped
	PublisherEnded               // it has closed, and its state was not lasting
	BusLoss                      // packets were lost and could not be repaired
	Disconnected                 // the connection to the server has broken
	Overflow                     // the reader was too slow, and its queue overflowed
	OverLimit                    // a cache had no room for it
	Lagging                      // the reader is too far behind its server, or a site behind another
	LinkLoss                     // messages were lost or merged on their way from another site
	Switched                     // another publisher of the same source has taken over
)

var causeNames = names[Cause]{
	SourceDown: "source-down", PublisherSilent: "publisher-silent", PublisherEnded: "publisher-ended",
	BusLoss: "bus-loss", Disconnected: "disconnected", Overflow: "overflow", OverLimit: "over-limit", Lagging: "lagging",
	LinkLoss: "link-loss", Switched: "switched",
}

func (c Cause) String() string { return causeNames.of(c) }

// Notice tells a subscriber about its stream. The zero Notice means a message.
type Notice uint8

// The notices.
const (
	NoticeSnapshotEnd Notice = iota + 1 // the current images have all been delivered
	NoticeStale                         // Topic's state may be out of date
	NoticeLive                          // Topic's state is right again
	NoticeGap                           // messages were, or may have been, missed
	NoticeComplete                      // after an incomplete snapshot: no topic is missing any more
	NoticeDenied                        // Topic, which may be a pattern, is not allowed, and any value of it is void
)

var noticeNames = names[Notice]{
	NoticeSnapshotEnd: "snapshot-end", NoticeStale: "stale", NoticeLive: "live", NoticeGap: "gap",
	NoticeComplete: "complete", NoticeDenied: "denied",
}

func (n Notice) String() string { return noticeNames.of(n) }

// Delivery is a message or a notice, as a subscriber gets it.
type Delivery struct {
	// For state, Fields is the whole current record, whatever the kind. Of a
	// notice only Topic is set, and a gap that cannot be placed has none.
	Message
	// Changed holds the fields that this message touched; null means removed.
	// For an image or an event it is all of them.
	Changed Record

	Notice     Notice
	Cause      Cause  // of a stale or gap notice
	Lost       uint64 // of a gap: the number of messages, or 0 if it is not known
	Incomplete bool   // of a snapshot's end: a source has not answered, so topics may be missing
}

// Handler takes one delivery at a time. The delivery and its slices are reused
// when it returns, and must not be changed; [Delivery.Clone] makes one to keep.
type Handler func(*Delivery)

// Clone returns a copy of d that shares no memory that can change.
func (d *Delivery) Clone() *Delivery {
	clone := *d
	clone.Fields, clone.Changed, clone.Data = slices.Clone(d.Fields), slices.Clone(d.Changed), slices.Clone(d.Data)
	return &clone
}

// Status makes d the notice that a topic is now stale for a cause, or live.
func (d *Delivery) Status(topic string, cause Cause) *Delivery {
	*d = Delivery{Message: Message{Topic: topic}, Notice: NoticeStale, Cause: cause}
	if cause == Live {
		d.Notice = NoticeLive
	}
	return d
}
