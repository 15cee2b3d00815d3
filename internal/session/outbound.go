package session

import (
	"errors"
	"math"
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
)

// outbound is the state of writing.
type outbound struct {
	sent, limit   uint64 // bytes of data frames, and the client's credit for them
	unsentControl int
	wrote         bool // since the last tick
	lastWrite     time.Time
	lastTick      time.Time

	askedBandwidth, bandwidth int64   // bytes a second, or 0
	allowance                 float64 // bytes that the bandwidth allows now
}

// burstTime is how much unused bandwidth is saved up. It spans two ticks.
const burstTime = 250 * time.Millisecond

func (s *Session) limitBandwidth() {
	was := s.bandwidth
	if s.bandwidth = s.askedBandwidth; s.grant.Bandwidth > 0 && (s.bandwidth == 0 || s.grant.Bandwidth < s.bandwidth) {
		s.bandwidth = s.grant.Bandwidth
	}
	if was == 0 {
		s.allowance = math.Inf(1)
	}
	s.earn(0)
}

func (s *Session) earn(elapsed time.Duration) {
	perSecond := float64(s.bandwidth)
	s.allowance = min(s.allowance+perSecond*elapsed.Seconds(), perSecond*burstTime.Seconds())
	s.Client.Wake()
}

func (s *Session) tickOutput(now time.Time) {
	if s.bandwidth > 0 {
		s.earn(min(now.Sub(s.lastTick), burstTime))
	}
	if s.lastTick = now; s.wrote {
		s.wrote, s.lastWrite = false, now
	}
	if now.Sub(s.lastWrite) >= s.config.Heartbeat && !s.transport.Blocked() {
		s.control(stream.AppendNumber(nil, stream.TypePing, 0))
	}
}

// Writable says that the transport is no longer blocked.
func (s *Session) Writable() {
	if s.unsentControl = 0; s.phase == open {
		s.Client.Wake()
	}
}

func (s *Session) control(frame []byte) {
	if s.transport.Blocked() {
		s.unsentControl += len(frame)
	}
	s.wrote = true
	s.transport.Write(frame)
}

// output is the session as the engine sees it.
type output Session

func (o *output) Room() int {
	if o.sent >= o.limit || o.transport.Blocked() {
		return 0
	}
	room := int(min(o.limit-o.sent, math.MaxInt32))
	if o.bandwidth > 0 {
		return int(min(float64(room), max(math.Ceil(o.allowance), 0)))
	}
	return room
}

func (o *output) Write(frames []byte) {
	o.sent += uint64(len(frames))
	o.allowance -= float64(len(frames))
	o.wrote = true
	o.transport.Write(frames)
}

func (o *output) Ended(subscription uint32, why error) {
	refusal := Refusef("invalid", stream.CodeInvalid, "%v", why)
	if limit, ok := errors.AsType[*fanout.LimitError](why); ok {
		if refusal.Code = stream.CodeLimit; limit.Setting != "" {
			refusal.Label = limit.Setting
		}
	} else if errors.Is(why, fanout.ErrEveryTick) {
		refusal.Label, refusal.Code = "max_rate", stream.CodeDenied
	}
	o.host.Refused(refusal)
	(*Session)(o).control(stream.AppendRefusal(nil, stream.TypeEnded, uint64(subscription), refusal.Reason))
}
