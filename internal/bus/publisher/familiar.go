package publisher

import "github.com/spillway/spillway/message"

// Finding a few fields by a walk through a record this many times as wide costs more than it saves.
const maxSparseness = 8

// findFamiliar reports whether a message only gives new numbers to fields that its topic holds, in their
// order, and if so leaves their slots in p.slots. Most market data is like that. It is valid by construction,
// so it is neither checked nor decoded again, which would take most of the time.
func (p *Publisher) findFamiliar(t *topic, m *message.Message) bool {
	slots := t.value.Slots
	whole := m.Kind == message.Image && len(m.Fields) == len(slots)
	part := m.Kind == message.Update && len(slots) <= maxSparseness*len(m.Fields)
	if !whole && !part || len(m.Fields) == 0 || m.Data != nil {
		return false
	}
	p.slots = p.slots[:0]
	at := 0
	for i := range m.Fields {
		field := &m.Fields[i]
		for at < len(slots) && slots[at].Name != field.Name {
			at++
		}
		if at == len(slots) || !isNumber(field.Value.Type()) && field.Value != slots[at].Value {
			return false
		}
		p.slots = append(p.slots, int32(at))
		at++
	}
	return true
}

func isNumber(t message.Type) bool {
	return t == message.TypeDecimal || t == message.TypeInt || t == message.TypeFloat || t == message.TypeBool
}

// applyFamiliar stores the fields that findFamiliar has found.
func (p *Publisher) applyFamiliar(t *topic, fields message.Record) {
	for i, at := range p.slots {
		if value := &fields[i].Value; isNumber(value.Type()) {
			t.value.Overwrite(int(at), value)
		}
	}
}
