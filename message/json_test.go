package message

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parseLine(line string) (*Delivery, error) {
	var d Delivery
	return &d, new(JSONParser).Parse([]byte(line), &d)
}

const updateLine = `{"topic":"md.xnas.AAPL","kind":"update","time":"2027-01-04T14:30:00.000123Z","fields":{"bid":187.25,"ask5":null}}`

func TestLinesAndTheirMeaning(t *testing.T) {
	fields := Record{{"bid", Dec(18725, -2)}, {"ask5", Null()}}
	for line, want := range map[string]Delivery{
		updateLine: {
			Message: Message{Topic: "md.xnas.AAPL", Kind: Update, Time: time.Date(2027, 1, 4, 14, 30, 0, 123000, time.UTC), Fields: fields},
			Changed: fields,
		},
		`{"topic":"md.xnas.AAPL","kind":"image","stale":true,"fields":{"bid":187.25}}`: {
			Message: Message{Topic: "md.xnas.AAPL", Kind: Image, Stale: SourceDown, Fields: fields[:1]}, Changed: fields[:1],
		},
		`{"notice":"stale","topic":"md.xnas.AAPL","cause":"publisher-silent"}`: {
			Message: Message{Topic: "md.xnas.AAPL"}, Notice: NoticeStale, Cause: PublisherSilent,
		},
		`{"notice":"gap","lost":3}`:                {Notice: NoticeGap, Lost: 3},
		`{"topic":"a","kind":"event","text":""}`:   {Message: Message{Topic: "a", Kind: Event, Data: []byte{}}},
		`{"topic":"a","kind":"image","base64":""}`: {Message: Message{Topic: "a", Kind: Image, Data: []byte{}}},
	} {
		got, err := parseLine(line)
		require.NoError(t, err)
		assert.Equal(t, want, *got)
	}
}

func TestManualsLinesAreWrittenAsTheyAreRead(t *testing.T) {
	page, err := os.ReadFile("../docs/messages.md")
	require.NoError(t, err)
	lines := regexp.MustCompile(`(?m)^\{.*\}$`).FindAllString(string(page), -1)
	require.NotEmpty(t, lines)
	for _, line := range lines {
		d, err := parseLine(line)
		require.NoError(t, err, line)
		assert.Equal(t, line, string(d.AppendJSON(nil)))
	}
}

func TestOtherSpellingsOfALine(t *testing.T) {
	for _, change := range [][2]string{
		{`"topic"`, `"Topic"`}, {`"update"`, `"UPDATE"`}, {`"bid"`, `"\u0062id"`}, {`,"`, " ,\t\""}, {"}}", "}} \r\n"},
		{"04T14", "04 14"}, {"3Z", "3z"}, {"14:30:00.000123Z", "17:30:00.000123+0300"}, {"14:30:00.000123Z", "09:30:00.000123-05:00"},
		{"187.25", "1.8725e2"}, {`"kind"`, `"text":null,"stale":false,"origin":"00ff","seq":7,"kind"`},
	} {
		d, err := parseLine(strings.ReplaceAll(updateLine, change[0], change[1]))
		require.NoError(t, err, change)
		assert.Equal(t, updateLine, string(d.AppendJSON(nil)))
	}
}

func TestJSONRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	var parser JSONParser
	var got Delivery
	for range 3000 {
		sent := Delivery{Message: randomMessage(random)}
		sent.Changed = sent.Fields
		line := sent.AppendJSON(nil)
		require.True(t, json.Valid(line), "%s", line)
		require.Regexp(t, `^[^\p{Cc}\x{202e}]*$`, string(line), "nothing may act on a terminal")
		require.NoError(t, parser.Parse(line, &got), "%s", line)
		require.Equal(t, sent.Fields.Append(nil), got.Fields.Append(nil), "%s", line)
		fields := got.Fields
		got.Fields = sent.Fields
		require.Equal(t, sent.Message, got.Message, "%s", line)
		got.Fields = fields
	}
}

func TestAnUpdateShowsWhatChangedAndItsIdentity(t *testing.T) {
	d := Delivery{
		Message: Message{Topic: "a", Kind: Update, Fields: Record{{"bid", Int(1)}, {"ask", Int(2)}}, Origin: 0xab, Seq: 7},
		Changed: Record{{"ask", Int(2)}},
	}
	assert.Equal(t, `{"topic":"a","kind":"update","fields":{"ask":2},"origin":"00000000000000ab","seq":7}`, string(d.AppendJSON(nil)))
}

func TestJSONErrorsNameThePlaceAndTheCause(t *testing.T) {
	const image = `{"topic":"a","kind":"image",`
	for line, want := range map[string]string{
		``:                                             "expected a JSON object",
		`[1]`:                                          "expected a JSON object",
		`topic,kind`:                                   "column 2: invalid character 'o' in literal true (expecting 'r')",
		`{"topic":"a",}`:                               "column 13: invalid character ',' at start of value",
		`{"topic":"a"`:                                 "column 13: unexpected EOF; a line holds one whole JSON object",
		"{\"topic\":\"\xe9a\"}":                        "column 11: invalid UTF-8",
		`{}`:                                           `a message needs a "topic"`,
		`{"topic":"a"}`:                                "a message needs a kind: event, image, update or delete",
		`{"topic":"a b","kind":"event"}`:               `topic "a b" has the character ' '; write it as %20`,
		`{"topic":7}`:                                  `"topic": expected a string`,
		`{"topic":"a","Topic":"b"}`:                    `"Topic": the key appears twice`,
		`{"kind":"quote"}`:                             `"kind": kind "quote" is not one of event, image, update, delete`,
		`{"notice":"gap","lost":-1}`:                   `"lost": expected a count of messages`,
		image + `"notice":"live"}`:                     `a notice has no "kind" and no body`,
		image + `"bid":1}`:                             `"bid": unknown key; values go under "fields"`,
		image + `"text":""} {}`:                        "more follows the closing brace; a line holds one JSON object",
		image + `"text":"","fields":{}}`:               `a message has only one of "fields", "text" and "base64"`,
		image + `"base64":"?"}`:                        `"base64": illegal base64 data at input byte 0`,
		image + `"time":1799073000}`:                   `"time": expected a time such as "2027-01-04T14:30:00.5Z"`,
		image + `"time":"2027-01-04T14:30:00"}`:        `"time": "2027-01-04T14:30:00" is not a time with its zone, such as 2027-01-04T14:30:00.5Z`,
		image + `"fields":[]}`:                         `"fields": expected an object of fields`,
		image + `"fields":{"a":1,"a":2}}`:              `field "a" appears twice`,
		image + `"fields":{"":1}}`:                     `"fields/": a field name must have 1 to 255 bytes`,
		image + `"fields":{"a":[{},1]}}`:               `"fields/a/1": expected an object of fields`,
		image + `"fields":{"a":{"b":1}}}`:              `"fields/a/b": ` + errTypedValue.Error(),
		image + `"fields":{"a":{"float":"x"}}}`:        `"fields/a/float": "x" is not a 64-bit float`,
		image + `"fields":{"a":1e999}}`:                `"fields/a": 1e999 does not fit an exact number, which has 18 digits and an exponent from -128 to 127`,
		image + `"fields":` + nested(9).String() + "}": `"fields/in/0/in/0/in/0/in/0/in/0/in/0/in/0/in": records nest deeper than the limit of 8`,
	} {
		_, err := parseLine(line)
		assert.EqualError(t, err, want, line)
	}
}

// checkJSONInput holds for any line: it is left as it was, an error is printable, and what is accepted can be sent and read again.
func checkJSONInput(t *testing.T, line []byte) {
	var parser JSONParser
	var d Delivery
	original := bytes.Clone(line)
	err := parser.Parse(line, &d)
	require.Equal(t, original, line)
	if err != nil {
		require.Regexp(t, `^\P{Cc}+$`, err.Error())
		require.NoError(t, parser.Parse([]byte(updateLine), &d), "a fault must not outlast its line")
		return
	}
	require.True(t, json.Valid(line))
	require.NoError(t, CheckRecord(d.Fields.Append(nil)))
	written := d.AppendJSON(nil)
	require.NoError(t, parser.Parse(written, &d))
	require.Equal(t, string(written), string(d.AppendJSON(nil)))
}

func randomLines(count int) (lines [][]byte) {
	random := rand.New(rand.NewPCG(9, 9))
	for range count {
		d := Delivery{Message: randomMessage(random)}
		d.Changed = d.Fields
		lines = append(lines, d.AppendJSON(nil))
	}
	return lines
}

func TestJSONCutAtEveryByte(t *testing.T) {
	var parser JSONParser
	for _, line := range randomLines(30) {
		for size := range line {
			require.Error(t, parser.Parse(line[:size:size], new(Delivery)), "%s", line[:size])
		}
		require.NoError(t, parser.Parse(line, new(Delivery)))
	}
}

func FuzzJSONParser(f *testing.F) {
	for _, line := range randomLines(20) {
		f.Add(line)
	}
	f.Add([]byte(`{"notice":"gap","topic":"a","cause":"overflow","lost":3,"incomplete":true}`))
	f.Add([]byte(`{"topic":"a","kind":"event","fields":{"t":{"time":"0000-01-01T00:00:00+01:00"}}}`))
	f.Fuzz(checkJSONInput)
}

func TestJSONHotPathDoesNotAllocate(t *testing.T) {
	var parser JSONParser
	var d Delivery
	var written []byte
	var err error
	line := []byte(updateLine)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		err = parser.Parse(line, &d)
		d.Origin, d.Seq = 1, 1
		written = d.AppendJSON(written[:0])
	}))
	assert.NoError(t, err)
}
