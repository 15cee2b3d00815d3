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

// MaxRequest is the limit on a control frame from a client, and on any frame before the welcome.
const MaxRequest = 1 << 20

// Hello is the first frame of the side that dials.
type Hello struct {
	Version uint64 // the highest that it speaks
	Credit  uint64
	Name    string // for logs

	User, Password, Token string
}

// Append appends the frame.
func (h Hello) Append(dst []byte) []byte {
	dst, start := begin(dst, 0, TypeHello)
	dst = wire.AppendUvarints(wire.AppendBytes(dst, magic), h.Version, h.Credit)
	return end(appendTexts(dst, h.Name, h.User, h.Password, h.Token), start)
}

// ReadHello decodes a payload.
func ReadHello(payload []byte) (Hello, error) {
	r := wire.NewReader(payload)
	if string(r.Bytes("magic")) != magic {
		r.Fail("magic", "not the stream protocol")
	}
	hello := Hello{r.Uvarint("version"), r.Uvarint("credit"), readText(&r, "name"), readText(&r, "user"), readText(&r, "password"), readText(&r, "token")}
	return hello, r.Err()
}

// Welcome answers a hello.
type Welcome struct {
	Version    uint64 // the one in use
	Credit     uint64
	Heartbeat  time.Duration // each side sends something at least this often
	MaxFrame   int           // the longest frame that the sender will write
	MaxMessage int           // the longest envelope that it takes
	User       string
	Inbox      string        // the start of the topics that only this connection may subscribe to
	Life       time.Duration // of the log-in, or 0 if it does not expire
}

// Append appends the frame.
func (w Welcome) Append(dst []byte) []byte {
	dst, start := begin(dst, 0, TypeWelcome)
	dst = wire.AppendUvarints(dst, w.Version, w.Credit, Micros(w.Heartbeat), uint64(w.MaxFrame), uint64(w.MaxMessage))
	return end(wire.AppendUvarints(appendTexts(dst, w.User, w.Inbox), Micros(w.Life)), start)
}

// ReadWelcome decodes a payload.
func ReadWelcome(payload []byte) (Welcome, error) {
	r := wire.NewReader(payload)
	w := Welcome{
		r.Uvarint("version"), r.Uvarint("credit"), readInterval(&r, "heartbeat"),
		int(readBelow(&r, "frame limit", math.MaxInt32)), int(readBelow(&r, "message limit", math.MaxInt32)),
		readText(&r, "user"), readText(&r, "inbox"), readInterval(&r, "life"),
	}
	if w.Heartbeat == 0 {
		r.Fail("heartbeat", "must not be 0")
	}
	return w, r.Err()
}

// Code is the stable reason for the end of a connection or a subscription.
type Code uint64

// The codes. Trying again can help with those below 100.
const (
	CodeShutdown    Code = iota + 1
	CodeSilent           // the other side sent nothing for too long
	CodeBusy             // a limit that others share, or on a rate
	CodeInternal         // or the server cannot reach its upstream
	CodeLogIn            // refused, expired or revoked
	CodeMove             // the server is stopping, and has sent every event that there has been
	CodeUnconfirmed      // a relay sent a message on, and does not know what became of it
	CodeDuplicate        // two gateways have dialled each other, and keep the other link
)

// The codes for which trying again cannot help.
const (
	CodeMalformed Code = iota + 100
	CodeVersion
	CodeInvalid // a request that is well-formed but wrong
	CodeLimit
	CodeDenied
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
	return end(wire.AppendBytes(wire.AppendUvarints(dst, uint64(reason.Code)), reason.Text), start)
}

// ReadGoodbye decodes a payload, and returns a [*Reason] unless it is malformed.
func ReadGoodbye(payload []byte) error {
	r := wire.NewReader(payload)
	if reason := readReason(&r); r.Err() == nil {
		return reason
	}
	return r.Err()
}

// AppendRefusal appends an ended frame with its subscription, or a rejected frame with the number of its publish.
func AppendRefusal(dst []byte, t Type, number uint64, reason Reason) []byte {
	dst, start := begin(dst, 0, t)
	return end(wire.AppendBytes(wire.AppendUvarints(dst, number, uint64(reason.Code)), reason.Text), start)
}

// ReadRefusal decodes a payload.
func ReadRefusal(payload []byte) (number uint64, reason *Reason, err error) {
	r := wire.NewReader(payload)
	number, reason = r.Uvarint("number"), readReason(&r)
	return number, reason, r.Err()
}

func readReason(r *wire.Reader) *Reason {
	return &Reason{Code(r.Uvarint("code")), string(r.Bytes("text"))}
}

// AppendNumber appends any frame whose payload is one number.
func AppendNumber(dst []byte, t Type, number uint64) []byte { return appendNumbers(dst, 0, t, number) }

// ReadNumber decodes the payload of a frame that [AppendNumber] made.
func ReadNumber(payload []byte) (uint64, error) {
	r := wire.NewReader(payload)
	number := r.Uvarint("number")
	return number, r.Err()
}

// AppendRenew appends the frame that brings a new token.
func AppendRenew(dst []byte, token string) []byte {
	dst, start := begin(dst, 0, TypeRenew)
	return end(appendTexts(dst, token), start)
}

// ReadRenew decodes a payload.
func ReadRenew(payload []byte) (token string, err error) {
	r := wire.NewReader(payload)
	token = readText(&r, "token")
	return token, r.Err()
}
