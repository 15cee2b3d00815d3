package message

import (
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fromHex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return data
}

func TestBinaryFormIsFixed(t *testing.T) {
	record := Record{{"bid", Dec(18725, -2)}, {"size", Int(100)}, {"ask", Null()}}
	e := Envelope{Kind: Update, Topic: []byte("md.A"), Origin: 0x0102030405060708, Time: 9, Seq: 300, Base: 299, Body: record.Append(nil)}
	assert.Equal(t, fromHex(t, "03 046d642e41 0102030405060708 0000000000000009 ac02 03626964 22caa402 0473697a65 e4 0361736b 00"), e.Append(nil))

	for want, value := range map[string]Value{
		"01": Bool(false), "02": Bool(true), "ff": Int(127), "03 8002": Int(128), "03 01": Int(-1), "04 02 0a": Dec(5, 2),
		"05 3ff8000000000000": Float(1.5), "06 02 c3a9": String("é"), "07 01 ff": Bytes([]byte{0xff}),
		"08 02 05": Time(time.Unix(1, 5)), "09 05 03016181 00": List(Record{{"a", Int(1)}}, nil),
	} {
		assert.Equal(t, fromHex(t, want), value.Append(nil), value)
	}
}

func TestRecordsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var reused Record
	for range 2000 {
		record := randomRecord(random, 1)
		body := record.Append(nil)
		require.NoError(t, CheckRecord(body))
		reused = DecodeRecord(reused, body)
		require.True(t, slices.Equal(record, reused), "%v became %v", record, reused)
		for _, field := range record {
			require.LessOrEqual(t, len(field.Value.Append(nil)), field.Value.MaxSize(), field.Value)
		}
	}
}

func randomEnvelope(random *rand.Rand) Envelope {
	m := randomMessage(random)
	e := Envelope{
		Kind: m.Kind, Opaque: m.Data != nil, Stale: m.Stale, Topic: []byte(m.Topic), Origin: Origin(random.Uint64()),
		Seq: 1 + random.Uint64N(1<<40), Time: randomInt(random), Body: m.Fields.Append(append([]byte{}, m.Data...)),
	}
	if e.Base = pick(random, 0, e.Seq-1, e.Seq/2); m.Extensions != "" {
		e.Extensions = []byte(m.Extensions)
	}
	return e
}

func TestEnvelopesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	var reused Envelope
	for range 2000 {
		e := randomEnvelope(random)
		require.NoError(t, reused.Decode(e.Append([]byte("before"))[6:]))
		require.Equal(t, e, reused)
	}
}

func TestMalformedRecords(t *testing.T) {
	for body, want := range map[string]string{
		"0161":                           `field "a": value at byte 2: cut short`,
		"0161 0a":                        `field "a": value at byte 3: unknown type 0x0a`,
		"00 81":                          "field name at byte 1: must be 1 to 255 bytes of UTF-8",
		"0161 06 01ff":                   "string at byte 5: not UTF-8",
		"0161 07 ffffffffffffffffff01":   "bytes at byte 13: cut short",
		"0161 03 ffffffffffffffffffff01": "more than 64 bits",
		"0161 08 ffffffffffff01 00":      "outside the years 0 to 9999",
		"0161 09 03 020162":              `field "b": value at byte 2: cut short`,
		hex.EncodeToString(nested(MaxNesting + 1).Append(nil)): "deeper than the limit of 8",
	} {
		assert.ErrorContains(t, CheckRecord(fromHex(t, body)), want)
	}
	assert.NoError(t, CheckRecord(nested(MaxNesting).Append(nil)))
}

func TestMalformedEnvelopes(t *testing.T) {
	field := Record{{"a", Int(1)}}.Append(nil)
	for want, e := range map[string]Envelope{
		"reserved bit":               {Kind: flagReserved | Event, Seq: 1},
		"needs a kind":               {Kind: 5, Seq: 1},
		"sequence at byte 19":        {Kind: Event},
		"must be below the sequence": {Kind: Update, Seq: 2, Base: 2, Body: field},
		"opaque state is always":     {Kind: Update, Seq: 1, Opaque: true},
		"a delete has no body":       {Kind: Delete, Seq: 1, Body: field},
		"an event cannot be stale":   {Kind: Event, Seq: 1, Stale: BusLoss},
		"value at byte 2: cut short": {Kind: Event, Seq: 1, Extensions: []byte{1, 5}},
		"value at byte 3: not UTF-8": {Kind: Event, Seq: 1, Extensions: []byte{byte(TagUser), 1, 0xff}},
	} {
		assert.ErrorContains(t, new(Envelope).Decode(e.Append(nil)), want)
	}
}

// checkRecordInput holds for any bytes: what is accepted decodes, encodes to the same record, and can be shown.
func checkRecordInput(t *testing.T, body []byte) {
	if CheckRecord(body) != nil {
		return
	}
	record := DecodeRecord(nil, body)
	again := record.Append(nil)
	require.NoError(t, CheckRecord(again))
	require.Equal(t, record, DecodeRecord(nil, again))
	if record.CheckNames() == nil {
		require.NoError(t, new(JSONParser).Parse([]byte(`{"topic":"a","kind":"image","fields":`+record.String()+"}"), new(Delivery)))
	}
}

func checkEnvelopeInput(t *testing.T, data []byte) {
	var e, again Envelope
	if e.Decode(data) != nil {
		return
	}
	require.NoError(t, again.Decode(e.Append(nil)))
	require.Equal(t, e.Append(nil), again.Append(nil))
	require.Equal(t, e.Base, again.Base)
	d := Delivery{Message: Message{Extensions: Extensions(e.Extensions)}}
	require.NotEmpty(t, d.AppendJSON(nil))
}

func TestBinaryCutAtEveryByte(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 50 {
		e := randomEnvelope(random)
		data := e.Append(nil)
		for size := range data {
			checkEnvelopeInput(t, data[:size:size])
			if size < len(data)-len(e.Body) {
				require.ErrorContains(t, new(Envelope).Decode(data[:size]), "cut short")
			}
		}
		record := randomRecord(random, 1)
		body, whole := record.Append(nil), 0
		for size := range body {
			checkRecordInput(t, body[:size:size])
			if CheckRecord(body[:size]) == nil {
				whole++
			}
		}
		require.Len(t, record, whole, "only a cut between two fields leaves a record")
	}
}

func FuzzEnvelope(f *testing.F) {
	random := rand.New(rand.NewPCG(6, 6))
	for range 10 {
		e := randomEnvelope(random)
		f.Add(e.Append(nil))
	}
	f.Fuzz(checkEnvelopeInput)
}

func FuzzRecord(f *testing.F) {
	random := rand.New(rand.NewPCG(7, 7))
	for range 10 {
		f.Add(randomRecord(random, 1).Append(nil))
	}
	f.Fuzz(checkRecordInput)
}

func TestBinaryHotPathDoesNotAllocate(t *testing.T) {
	record := Record{{"bid", Dec(18725, -2)}, {"size", Int(500)}, {"venue", String("XNAS")}, {"at", Time(time.Unix(1e9, 1))}}
	extensions := Extensions("").With(TagKey, strings.Repeat("k", 100)).WithLasting()
	e := Envelope{Kind: Image, Topic: []byte("md.A"), Seq: 1, Extensions: []byte(extensions), Body: record.Append(nil)}
	data := e.Append(nil)
	var err error
	var lasting bool
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		err = e.Decode(data)
		record = DecodeRecord(record, e.Body)
		lasting = extensions.Lasting() && record.CheckNames() == nil && CheckTopic("md.A") == nil && Match("*.>", "md.A")
	}))
	assert.NoError(t, err)
	assert.True(t, lasting)
}

func TestRepeatedNames(t *testing.T) {
	for _, size := range []int{1, 64, 1000} {
		var record Record
		for i := range size {
			record = append(record, Field{"f" + strconv.Itoa(i), Null()})
		}
		require.NoError(t, record.CheckNames())
		record = append(record, record[0])
		assert.EqualError(t, record.CheckNames(), `field "f0" appears twice`)
		assert.EqualError(t, Record{{"legs", List(record)}}.CheckNames(), `in list "legs": field "f0" appears twice`)
	}
}

func TestExtensionsKeepWhatTheyDoNotKnow(t *testing.T) {
	const unknown Tag = 1000
	expiry := time.Date(2027, 1, 4, 14, 30, 0, 123000, time.UTC)
	e := Extensions("").With(unknown, "\xff").With(TagKey, "old").WithExpiry(expiry).With(TagKey, "new")
	assert.False(t, e.Lasting())
	var tags []Tag
	for tag := range e.All() {
		tags = append(tags, tag)
	}
	assert.Equal(t, []Tag{unknown, TagExpiry, TagKey}, tags)
	key, _ := e.Get(TagKey)
	assert.Equal(t, "new", key)
	got, _ := e.Expiry()
	assert.Equal(t, expiry, got)
}

func TestCloneSharesNothing(t *testing.T) {
	d := &Delivery{Message: Message{Fields: Record{{"a", Int(1)}}, Data: []byte("x")}, Changed: Record{{"a", Int(1)}}}
	clone := d.Clone()
	d.Fields[0].Name, d.Changed[0].Name, d.Data[0] = "b", "b", 'y'
	assert.Equal(t, `{"a":1}{"a":1}x`, clone.Fields.String()+clone.Changed.String()+string(clone.Data))
}
