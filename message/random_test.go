package message

import (
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomText(random *rand.Rand) (text string) {
	for range random.IntN(6) {
		text += pick(random, "a", "Z", "7", ".", " ", "%", "*", `"`, `\`, "\n", "\x00", "\x7f", "\u009b", "\u202e", "\ufffd", "é", "€", "😀")
	}
	return text
}

func randomBytes(random *rand.Rand) []byte {
	data := make([]byte, random.IntN(8))
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// randomInt is as likely to be short as long, and often an extreme.
func randomInt(random *rand.Rand) int64 {
	return pick(random, int64(random.Uint64())>>random.IntN(64), int64(random.IntN(130)), pick[int64](random, math.MinInt64, math.MaxInt64, 0, -1))
}

func randomTime(random *rand.Rand) time.Time {
	return time.Unix(pick(random, minSeconds, maxSeconds, random.Int64N(4e9)), pick(random, 0, random.Int64N(1e9))).UTC()
}

func randomValue(random *rand.Rand, depth int) Value {
	switch Type(random.IntN(int(TypeList) + 1)) {
	case TypeBool:
		return Bool(random.IntN(2) == 0)
	case TypeInt:
		return Int(randomInt(random))
	case TypeDecimal: // never with the exponent 0, which JSON reads back as an integer
		return Dec(randomInt(random), pick[int8](random, -1, -2, -8, -31, -32, -128, 1, 127))
	case TypeFloat:
		return Float(pick(random, random.NormFloat64(), 1e300, 5e-324, 3, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN()))
	case TypeString:
		return String(randomText(random))
	case TypeBytes:
		return Bytes(randomBytes(random))
	case TypeTime:
		return Time(randomTime(random))
	case TypeList:
		var list []Record
		for depth < MaxNesting && random.IntN(2) == 0 {
			list = append(list, randomRecord(random, depth+1))
		}
		return List(list...)
	}
	return Null()
}

func randomRecord(random *rand.Rand, depth int) (record Record) {
	for i := range random.IntN(8) {
		record = append(record, Field{randomText(random) + strconv.Itoa(i), randomValue(random, depth)})
	}
	return record
}

func randomMessage(random *rand.Rand) Message {
	m := Message{Topic: "md." + Escape(randomText(random)), Kind: pick(random, Event, Image, Update, Delete), Time: randomTime(random)}
	switch {
	case m.Kind == Delete:
	case m.Kind != Update && random.IntN(4) == 0:
		m.Data = pick(random, randomBytes(random), []byte(randomText(random)))
	default:
		m.Fields = randomRecord(random, 1)
	}
	if m.Kind != Event {
		m.Stale = pick(random, Live, Live, SourceDown, OverLimit)
	}
	if random.IntN(3) == 0 { // in the order that JSON writes them
		m.Extensions = m.Extensions.WithLasting().With(TagKey, randomText(random)).WithExpiry(randomTime(random)).
			WithHeader(randomText(random), randomText(random)).WithHeader(randomText(random), randomText(random))
	}
	return m
}

func nested(depth int) Record {
	if depth == 1 {
		return Record{{"leaf", Int(1)}}
	}
	return Record{{"in", List(nested(depth - 1))}}
}
