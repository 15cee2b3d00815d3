package message

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASourceComesFirstAndIsOutputOnly(t *testing.T) {
	keyed := Extensions("").With(TagKey, "k")
	d := Delivery{Message: Message{Topic: "a", Kind: Event, Extensions: keyed.WithSource("old", 1).WithSource(`x"nas`, 200).WithLasting().Without(TagLasting)}}
	assert.Equal(t, "\x09\x06\xc8x\"nas"+keyed, d.Extensions)
	line := d.AppendJSON(nil)
	assert.Contains(t, string(line), `"source":"x\"nas","priority":200`)
	require.NoError(t, new(JSONParser).Parse(line, &d))
	assert.Equal(t, keyed, d.Extensions)
}

func TestAMalformedSourceIsNone(t *testing.T) {
	tooLong := Extensions("").WithSource(strings.Repeat("a", MaxSourceName+1), 1)
	for _, e := range []Extensions{"", "\x09", "\x09\x00\x01\x00", "\x09\x01\x01\x01\x00", "\x09\x03\x01a", "\x01\x00\x09\x02\x01a", tooLong} {
		_, _, ok := e.Source()
		assert.False(t, ok, "%q", e)
	}
}
