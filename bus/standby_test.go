package bus_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/bus"
)

func TestABadSourceOrPriorityIsRefused(t *testing.T) {
	for want, c := range map[string]bus.Config{
		`Source: source name "a b" has the character`: {Source: "a b"},
		"has 65 bytes; the limit is 64":               {Source: strings.Repeat("a", 65)},
		"Priority: a priority needs a source name":    {Priority: 1},
		"Priority: 256 is not from 0 to 255":          {Source: "xnas", Priority: 256},
	} {
		_, err := bus.NewPublisher(c)
		assert.ErrorContains(t, err, want)
	}
}
