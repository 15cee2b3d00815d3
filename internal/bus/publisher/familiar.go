package publisher

import "github.com/spillway/spillway/message"

// Finding a few fields by a walk through a record this many times as wide costs more than it saves.
const maxSparseness = 8

// isFamiliar reports whether a message only gives new numbers to fields that t holds, in their order.
// Most market data is like that. It is valid by construction, and checking it would take half of the time.
func (t *topic) isFamiliar(m *message.Message) bool {
	slots := t.value.Slots
	state := m.Kind == message.Image || m.Kind == message.Update
	if !state || m.Data != nil || len(slots) > maxSparseness*len(m.Fields) {
		return false
	}
	at := 0
	for i := range m.Fields {
		field := &m.Fields[i]
		for at < len(slots) && slots[at].Name != field.Name {
			at++
		}
		if at == len(slots) || !isNumber(field.Value.Type()) && field.Value != slots[at].Value {
			return false
		}
		at++
	}
	return true
}

func isNumber(t message.Type) bool {
	return t == message.TypeDecimal || t == message.TypeInt || t == message.TypeFloat || t == message.TypeBool
}
