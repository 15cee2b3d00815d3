package input

// What comes of gateways. A forwarder's session also has the inputs of a publisher's, and Evicted.
const (
	// Present holds what a gateway says of itself, or nothing once it has gone. It is its session's only input.
	Present Kind = iota + 64
	// Forwarded comes before Opened or Joined, if the session carries another site's topics.
	Forwarded
	// Carried holds the payload of a carrier block, whose site differs for each group.
	Carried
	// Answered holds the payload of an answer to this receiver.
	Answered
	// Withdrawn holds the envelope of a delete. That origin's state is no longer carried.
	Withdrawn
	// Dropped holds a pattern that is no longer carried.
	Dropped
	// Skipped holds the payload of a skipped block. It may belong to no source.
	Skipped
	// Doubted says that the state of which a running refresh has not yet spoken may be out of date.
	Doubted
)
