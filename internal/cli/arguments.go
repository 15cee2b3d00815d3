package cli

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spillway/spillway/message"
)

// messageFromArguments makes the one message of a pub command. A text that is not nil is its opaque body.
func messageFromArguments(topic, kindName string, assignments []string, text []byte) (*message.Message, error) {
	if err := message.CheckTopic(topic); err != nil {
		return nil, err
	}
	kind, err := message.ParseKind(kindName)
	if err != nil {
		return nil, err
	}
	m := &message.Message{Topic: topic, Kind: kind, Data: text}
	for _, assignment := range assignments {
		field, err := parseField(assignment)
		if err != nil {
			return nil, fmt.Errorf("%.60q: %w", assignment, err)
		}
		m.Fields = append(m.Fields, field)
	}
	if (kind == message.Image || kind == message.Update) && m.Fields == nil && text == nil {
		return nil, fmt.Errorf("an %s needs a body: give FIELD=VALUE after the topic", kind)
	}
	if kind != message.Event {
		m.Extensions = m.Extensions.WithLasting()
	}
	return m, m.CheckShape()
}

// parseField reads FIELD=VALUE by way of a JSON line, so that a value means the same here as in a file.
func parseField(assignment string) (message.Field, error) {
	name, value, ok := strings.Cut(assignment, "=")
	switch {
	case !ok:
		return message.Field{}, errors.New("expected FIELD=VALUE; put a value that has spaces in quotes")
	case !utf8.ValidString(assignment):
		return message.Field{}, errors.New("not UTF-8")
	}
	if value != strings.TrimSpace(value) || !jsontext.Value(value).IsValid(jsontext.AllowDuplicateNames(true)) {
		value = message.String(value).String()
	}
	var d message.Delivery
	line := fmt.Appendf(nil, `{"topic":"t","kind":"event","fields":{%s:%s}}`, message.String(name), value)
	if err := new(message.JSONParser).Parse(line, &d); err != nil {
		return message.Field{}, err
	}
	return d.Fields[0], nil
}
