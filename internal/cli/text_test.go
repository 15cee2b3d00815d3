package cli

import (
	"context"
	"io"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message"
)

func TestTextForm(t *testing.T) {
	var format textFormat
	for _, c := range [][2]string{
		{`{"topic":"md.LONG","kind":"image","fields":{"bid":1.50,"at":"X"}}`, `                image  md.LONG  bid=1.50 at="X"`},
		{`{"topic":"md.A","kind":"update","fields":{"ask":null}}`, `                update md.A     ask=null`},
		{`{"topic":"md.A","kind":"delete"}`, `                delete md.A`},
		{`{"topic":"n","kind":"event","fields":{"a\u001b b":"\u009b\n"}}`, `                event  n        "a\u001b b"="\u009b\n"`},
		{`{"topic":"n","kind":"event","base64":"/w=="}`, `                event  n        {"base64":"/w=="}`},
		{`{"notice":"stale","topic":"md.A","cause":"bus-loss"}`, `             -- stale  md.A (bus-loss)`},
		{`{"notice":"gap","topic":"n","cause":"overflow","lost":3}`, `             -- gap    n (overflow: 3 lost)`},
		{`{"notice":"gap","cause":"bus-loss"}`, `             -- gap (bus-loss: messages may be lost)`},
		{`{"notice":"snapshot-end","incomplete":true}`, `             -- snapshot-end (incomplete: a source did not answer)`},
	} {
		var d message.Delivery
		require.NoError(t, new(message.JSONParser).Parse([]byte(c[0]), &d))
		assert.Equal(t, c[1], string(format.appendDelivery(&d, nil)))
	}
}

func TestAnUnreadOutputHoldsBackItsWriterUntilASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, pipe := io.Pipe()
		defer unread.Close()
		ctx, signal := context.WithCancel(t.Context())
		out, written := newOutput(ctx, pipe, func() {}), 0
		go func() {
			for ; written < 100; written++ {
				out.write(make([]byte, maxPending))
			}
		}()
		synctest.Wait()
		assert.Equal(t, 2, written, "one being written, and one pending")
		signal()
		assert.NoError(t, out.close())
	})
}
