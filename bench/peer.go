//go:build linux

package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spillway/spillway/message"
)

// peerPublisher publishes to a peer, as many messages to a write as are waiting.
type peerPublisher struct {
	link   *link
	out    []byte
	bodies *bodies
	frame  framer
}

type framer func(dst []byte, topic string, body []byte) []byte

func dialPeer(t *trial, greeting string, frame framer) (*peerPublisher, error) {
	link, err := dialLink(t)
	return &peerPublisher{link: link, out: []byte(greeting), bodies: newBodies(&t.load), frame: frame}, err
}

func (p *peerPublisher) publish(s stamp) error {
	topic, body := p.bodies.forPeer(s)
	p.out = p.frame(p.out, topic, body)
	return nil
}

// publishLine sends the kind, the time and the fields, which is what Spillway carries. The topic is the subject.
func (p *peerPublisher) publishLine(line *message.Delivery) error {
	body := fmt.Appendf(nil, `{"kind":"%s","time":"%s","fields":%s}`, line.Kind, line.Time.UTC().Format(time.RFC3339Nano), line.Fields)
	p.out = p.frame(p.out, line.Topic, body)
	return nil
}

func (p *peerPublisher) flush() (done bool, err error) {
	err = p.link.write(p.out)
	p.out = p.out[:0]
	return len(p.link.unsent) == 0, err
}

const lineEnd = "\r\n"

// appendSized appends a length and then the text, each as a line: both peers frame a body so.
func appendSized[T string | []byte](dst []byte, text T) []byte {
	dst = append(strconv.AppendInt(dst, int64(len(text)), 10), lineEnd...)
	return append(append(dst, text...), lineEnd...)
}
