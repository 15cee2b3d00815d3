package stream

import (
	"fmt"
	"math"
	"time"

	"github.com/spillway/spillway/message/wire"
)

// Bytes after the last known part of a control frame are skipped, so that later versions can add parts.

// magic opens a hello, so that a stranger to the protocol is told so at once.
const magic = "spillway"

// MaxRequest is the limit on a frame from a subscriber, and on any frame before the welcome.
const MaxRequest = 1 << 20

// Hello is the first frame of the side that dials.
type Hello struct {
	Version uint64 // the highest that it speaks
	Credit  uint64
	Name    string // for logs
}

// Append appends the frame.
func (h Hello) Append(dst []byte) []byte {
	dst, start := begin(dst, 0, TypeHello)
	dst = appendUvarints(wire.AppendBytes(dst, magic), h.Version, h.Credit)
	return end(wire.AppendBytes(dst, h.Name), start)
}

// ReadHello decodes a payload.
func ReadHello(payload []byte) (Hello, error) {
	r := wire.NewReader(payload)
	if string(r.Bytes("magic")) != magic {
		r.Fail("magic", "not the stream protocol")
	}
	hello := Hello{r.Uvarint("version"), r.Uvarint("credit"), string(r.Bytes("name"))}
	return hello, r.Err()
}

// Welcome answers a hello.
type Welcome struct {
	Version   uint64 // the one in use
	Credit    uint64
	Heartbeat time.Duration // each side sends something at least this often
	MaxFrame  int           // the longest frame that the sender will write
}

// Append appends the frame.
func (w Welcome) Append(dst []byte) []byte {
	return appendNumbers(dst, 0, TypeWelcome, w.Version, w.Credit, uint64(w.Heartbeat.Microseconds()), uint64(w.MaxFrame))
}

// ReadWelcome decodes a payload.
func ReadWelcome(payload []byte) (Welcome, error) {
	r := wire.NewReader(payload)
	w := Welcome{r.Uvarint("version"), r.Uvarint("credit"), readInterval(&r, "heartbeat"), int(readBelow(&r, "frame limit", math.MaxInt32))}
	if w.Heartbeat == 0 {
		r.Fail("heartbeat", "must not be 0")
	}
	return w, r.Err()
}

// Code is the stable reason for the end of a connection or a subscription.
type Code uint64

// The codes. Trying again can help with those below 100.
const (
	CodeShutdown Code = iota + 1
	CodeSilent        // the other side sent nothing for too long
	CodeBusy          // a limit that others share, or on a rate
	CodeInternal
)

// The codes for which trying again cannot help.
const (
	CodeMalformed Code = iota + 100
	CodeVersion
	CodeInvalid // a request that is well-formed but wrong
	CodeLimit
)

// Reason is why the other side ended a connection or a subscription.
type Reason struct {
	Code Code
	Text string
}

func (r *Reason) Error() string { return fmt.Sprintf("the server says %q (code %d)", r.Text, r.Code) }

// Final reports whether trying again cannot help.
func (r *Reason) Final() bool { return r.Code >= CodeMalformed }

// AppendGoodbye appends the last frame of a connection.
func AppendGoodbye(dst []byte, reason Reason) []byte {
	dst, start := begin(dst, 0, TypeGoodbye)
	return end(wire.AppendBytes(appendUvarints(dst, uint64(reason.Code)), reason.Text), start)
}

// ReadGoodbye decodes a payload, and returns a [*Reason] unless it is malformed.
func ReadGoodbye(payload []byte) error {
	r := wire.NewReader(payload)
	if reason := readReason(&r); r.Err() == nil {
		return reason
	}
	return r.Err()
}

// AppendEnded appends the frame that refuses or ends a subscription.
func AppendEnded(dst []byte, id uint32, reason Reason) []byte {
	dst, start := begin(dst, 0, TypeEnded)
	return end(wire.AppendBytes(appendUvarints(dst, uint64(id), uint64(reason.Code)), reason.Text), start)
}

// ReadEnded decodes a payload.
func ReadEnded(payload []byte) (id uint32, reason *Reason, err error) {
	r := wire.NewReader(payload)
	id, reason = readID(&r), readReason(&r)
	return id, reason, r.Err()
}

func readReason(r *wire.Reader) *Reason {
	return &Reason{Code(r.Uvarint("code")), string(r.Bytes("text"))}
}

// AppendNumber appends a ping or pong with its token, a credit with its limit,
// or an unsubscribe with its subscription. A ping with token 0 wants no pong.
func AppendNumber(dst []byte, t Type, number uint64) []byte { return appendNumbers(dst, 0, t, number) }

// ReadNumber decodes the payload of a frame that [AppendNumber] made.
func ReadNumber(payload []byte) (uint64, error) {
	r := wire.NewReader(payload)
	number := r.Uvarint("number")
	return number, r.Err()
}

// Subscribe asks for the topics under some patterns.
type Subscribe struct {
	ID        uint32 // higher than any before it on the connection
	EveryTick bool
	Interval  time.Duration // the least time between changes to one topic's state
	Patterns  []string
}

const flagEveryTick = 1

// Append appends the frame.
func (s *Subscribe) Append(dst []byte) []byte {
	var flags uint64
	if s.EveryTick {
		flags = flagEveryTick
	}
	dst, start := begin(dst, 0, TypeSubscribe)
	dst = appendUvarints(dst, uint64(s.ID), flags, uint64(s.Interval.Microseconds()))
	return end(appendPatterns(dst, s.Patterns), start)
}

// ReadSubscribe decodes a payload. It leaves the spelling of the patterns to the caller.
func ReadSubscribe(payload []byte) (Subscribe, error) {
	r := wire.NewReader(payload)
	// An unknown flag asks for something that would silently not be given.
	s := Subscribe{readID(&r), readBelow(&r, "flags", flagEveryTick+1) != 0, readInterval(&r, "interval"), readPatterns(&r)}
	return s, r.Err()
}

func appendPatterns(dst []byte, patterns []string) []byte {
	dst = appendUvarints(dst, uint64(len(patterns)))
	for _, pattern := range patterns {
		dst = wire.AppendBytes(dst, pattern)
	}
	return dst
}

func readPatterns(r *wire.Reader) (patterns []string) {
	for count := r.Uvarint("pattern count"); count > 0 && r.Err() == nil; count-- {
		patterns = append(patterns, string(r.Bytes("pattern")))
	}
	return patterns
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
