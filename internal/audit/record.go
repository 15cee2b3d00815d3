// Package audit writes the log of who was given what, and reports usage from it.
package audit

import "time"

// Event is the kind of a record.
type Event string

// The events that a server writes.
const (
	Login         Event = "login"
	Refused       Event = "refused" // a log-in was; Text says why
	Logout        Event = "logout"
	Given         Event = "given"   // the allow pattern Pattern granted Topics
	Usage         Event = "usage"   // Messages were published on the connection's topics under Pattern since its last such record
	Revoked       Event = "revoked" // Topics were, or without any, the log-in
	PublishDenied Event = "publish-denied"
)

// The events that the log writes about itself.
const (
	dropped Event = "dropped" // Messages records did not fit in memory
	torn    Event = "torn"    // the line before this one was cut short
)

// Record is one line of the log.
type Record struct {
	Time       time.Time `json:"time"` // zero stands for now
	Event      Event     `json:"event"`
	User       string    `json:"user,omitempty"` // "" if anonymous
	Connection uint64    `json:"connection,omitempty"`
	Address    string    `json:"address,omitempty"`
	Method     string    `json:"method,omitempty"`
	Pattern    string    `json:"pattern,omitempty"`
	Topics     []string  `json:"topics,omitempty"`
	Messages   uint64    `json:"messages,omitempty"`
	Text       string    `json:"text,omitempty"`
}

const formatVersion = 1

// line is a record as it is stored.
type line struct {
	Version int    `json:"v"`
	Run     string `json:"run"` // random for each start, since connections are numbered afresh
	Record
}

// size is about the memory that a waiting record holds.
func (r *Record) size() int {
	const recordSize, stringSize = 192, 16
	size := recordSize + len(r.User) + len(r.Address) + len(r.Pattern) + len(r.Text)
	for _, topic := range r.Topics {
		size += stringSize + len(topic)
	}
	return size
}

// shorten keeps a client that has not even logged in from filling the disk. No real user's name is this long.
func shorten(text string) string {
	const longest = 512
	if len(text) > longest {
		return text[:longest] + "..."
	}
	return text
}
