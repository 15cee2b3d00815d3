//go:build linux

package main

import (
	"encoding/json"
	"os"
	"time"

	"github.com/spillway/spillway/message"
)

// publisher puts messages into the system under test.
type publisher interface {
	publish(stamp) error
	publishLine(*message.Delivery) error
	// flush sends what it can without waiting, and reports whether that was all.
	flush() (done bool, err error)
}

// audience is all of a load's clients.
type audience interface {
	// wait lets the clients read. It returns at the given time, or sooner if they have.
	wait(until time.Duration) error
	received() int
	// takeLatency returns what was recorded since the last call.
	takeLatency() *histogram
}

// generate runs one trial. Its sockets close when the process ends.
func generate(t *trial) error {
	measure := map[method]func(*trial) (result, error){
		thinReaders: measureThin, realClients: measureReal, slowReader: measureSlow,
		tapeBytes: measureBytes, busStream: measureBus, busRoundTrip: measureRoundTrip,
		linkBytes: measureLinkBytes, thinLink: measureThinLink, linkInterest: measureInterest,
	}
	r, err := measure[t.Method](t)
	if err != nil {
		r = result{Failure: err.Error()}
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

func openPublisher(t *trial) (publisher, error) {
	switch t.System {
	case nats:
		return dialPeer(t, natsConnect, appendNATSPublish)
	case centrifugo:
		out, err := dialPeer(t, string(appendCommand(nil, commandConnect, nil)), appendCentrifugoPublish)
		return &centrifugoPublisher{out, make([]byte, readSize)}, err
	case redis:
		out, err := dialPeer(t, redisNoReplies, appendRedisPublish)
		if t.Transactions {
			return &redisTransactions{peerPublisher: out}, err
		}
		return out, err
	}
	return openBusPublisher(t, outbound)
}

func measureThin(t *trial) (r result, err error) {
	out, err := openPublisher(t)
	if err != nil {
		return r, err
	}
	readers, err := newReaders(t)
	if err != nil {
		return r, err
	}
	for _, topics := range t.interests() {
		if err := readers.join(topicNames(topics), newLedger(topics, t.Topics)); err != nil {
			return r, err
		}
	}
	if err := readers.stall(t.Stalled); err != nil {
		return r, err
	}
	r, err = newPump(&t.load, out, readers).warmAndMeasure(t)
	r.Disconnected = readers.disconnected
	return r, err
}
