package message

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message/wire"
)

func FuzzPlainFieldsPassTheGeneralCheck(f *testing.F) {
	f.Add(Record{{"bid", Dec(18725, -2)}, {"size", Int(5)}, {"volume", Int(1 << 40)}, {"most", Int(-1 << 63)}, {"é", Int(1)}}.Append(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		for size := range len(body) + 1 {
			r := wire.NewReader(body[:plainFields(body[:size])])
			for r.More() {
				ReadFieldName(&r)
				new(Value).Read(&r)
			}
			require.NoError(t, r.Err())
		}
	})
}
