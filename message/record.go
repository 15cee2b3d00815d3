package message

import (
	"fmt"
	"hash/maphash"
	"slices"
)

// Field is one named value.
type Field struct {
	Name  string
	Value Value
}

// Record is a list of fields with distinct names.
type Record []Field

// Get returns the value of the named field, or null if there is none.
func (r Record) Get(name string) Value {
	for i := range r {
		if r[i].Name == name {
			return r[i].Value
		}
	}
	return Null()
}

// String returns the JSON form of r.
func (r Record) String() string { return string(r.appendJSON(nil)) }

// CheckNames returns an error if two fields share a name, in r or in a list within it.
func (r Record) CheckNames() error {
	// Two bits per hash of a name clear most records without comparing any two names.
	var filter [128]uint64
	const maxFiltered = 4 * len(filter)
	var names map[string]bool
	if len(r) > maxFiltered {
		names = make(map[string]bool, len(r))
	}
	for i := range r {
		name := r[i].Name
		var repeated bool
		if names != nil {
			repeated, names[name] = names[name], true
		} else {
			hash := maphash.String(nameSeed, name)
			word, bits := &filter[hash>>12%uint64(len(filter))], uint64(1)<<(hash%64)|uint64(1)<<(hash>>6%64)
			repeated = *word&bits == bits && slices.ContainsFunc(r[:i], func(f Field) bool { return f.Name == name })
			*word |= bits
		}
		if repeated {
			return fmt.Errorf("field %.40q appears twice", name)
		}
		if r[i].Value.typ == TypeList {
			list, _ := r[i].Value.List()
			for _, nested := range list {
				if err := nested.CheckNames(); err != nil {
					return fmt.Errorf("in list %.40q: %w", name, err)
				}
			}
		}
	}
	return nil
}

var nameSeed = maphash.MakeSeed()
