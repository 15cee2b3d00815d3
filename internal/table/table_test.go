package table

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message"
)

func randomRecord(random *rand.Rand, names int) (record message.Record) {
	nulls := make([]message.Value, random.IntN(12))
	for _, name := range random.Perm(names)[:random.IntN(names)] {
		values := append([]message.Value{message.Int(random.Int64() >> random.IntN(64)), message.Dec(-random.Int64()>>random.IntN(64), int8(random.IntN(80)-60)),
			message.String(strings.Repeat("x", random.IntN(200)))}, nulls...)
		record = append(record, message.Field{Name: fmt.Sprint("f", name), Value: values[random.IntN(len(values))]})
	}
	return record
}

func TestATableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table
	want, renumberings := map[string]message.Value{}, 0
	for range 1500 {
		record := randomRecord(random, []int{5, 40, 300}[random.IntN(3)])
		if random.IntN(4) == 0 {
			clear(want)
			table.SetRecord(record.Append(nil))
		} else {
			before, exceeds := table.Version, table.Exceeds(record.Append(nil), 2000)
			touched, renumbered := table.Update(record.Append(nil), nil)
			require.Equal(t, len(table.AppendBody(nil)) > 2000, exceeds)
			if renumbered {
				renumberings++
			} else {
				require.Len(t, touched, len(record))
				for i, at := range touched {
					_, held := want[record[i].Name]
					require.Equal(t, record[i], table.Slots[at].Field)
					require.Equal(t, !held, table.Slots[at].Added > before)
					require.Greater(t, table.Slots[at].Changed, before)
				}
			}
		}
		for _, field := range record {
			if want[field.Name] = field.Value; field.Value.IsNull() {
				delete(want, field.Name)
			}
		}
		got := map[string]message.Value{}
		for _, field := range message.DecodeRecord(nil, table.AppendBody(nil)) {
			got[field.Name] = field.Value
		}
		require.Equal(t, want, got)
		require.GreaterOrEqual(t, table.MaxSize(), len(table.AppendBody(nil)))
		afresh := Table{Slots: table.Slots}
		afresh.recount()
		require.Equal(t, afresh.MaxSize(), table.MaxSize())
	}
	require.NotZero(t, renumberings)
}

func TestUpdatingKnownFieldsDoesNotAllocate(t *testing.T) {
	var table Table
	body := message.Record{{Name: "bid", Value: message.Dec(1, -2)}, {Name: "size", Value: message.Int(5)}}.Append(nil)
	table.SetRecord(body)
	touched := make([]int32, 0, 2)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		table.Update(body, touched)
		table.SetRecord(body)
	}))
}
