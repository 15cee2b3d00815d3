package receiver

import (
	"errors"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// deliverForwarded takes the blocks that only a forwarder sends.
func (s *session) deliverForwarded(kind block.Type, payload []byte) (err error) {
	var as input.Kind
	switch kind {
	case block.Carrier:
		return s.takeCarriage(payload)
	case block.Answered:
		var answer block.Answer
		if answer, err = block.DecodeAnswer(payload); answer.Receiver == s.r.interest.id {
			as = input.Answered
		}
	case block.Withdrawal:
		as = input.Withdrawn
	case block.Eviction:
		as, err = input.Evicted, message.CheckTopic(string(payload))
	case block.Dropped:
		as, err = input.Dropped, message.CheckPattern(string(payload))
	case block.Skipped:
		as = input.Skipped
		_, err = block.DecodeSkip(payload)
	}
	if as != 0 && err == nil {
		s.yield(as, payload)
	}
	return err
}

func (s *session) takeCarriage(payload []byte) error {
	carriage, err := block.DecodeCarriage(payload)
	if err != nil {
		return err
	}
	was := s.carriage
	if was.Term != 0 && (was.Term != carriage.Term || was.Site != carriage.Site) {
		return errors.New("a forwarder has changed its site or its term")
	}
	if s.carriage = carriage; was.Term == 0 && !s.prevail() {
		return nil
	}
	s.r.interest.recall(carriage, s.r.now)
	if was.Mark = carriage.Mark; was != carriage {
		carriage.Site += uint64(s.group)
		s.yield(input.Carried, carriage.Append(nil)[1:])
	}
	return nil
}

// prevail leaves one session for a site and group, and reports whether that is s. The gateway of
// the other may only have been paused, and nothing that it sends after waking must be believed.
func (s *session) prevail() bool {
	for _, rival := range s.r.sessions {
		if rival == s || rival.phase == over || rival.group != s.group || rival.carriage.Term == 0 || rival.carriage.Site != s.carriage.Site {
			continue
		}
		if rival.carriage.Term > s.carriage.Term && !rival.silent {
			s.ending = true
			s.yield(input.Ended, nil)
			s.forget()
			return false
		}
		rival.ending = true
		rival.forget()
	}
	return true
}
