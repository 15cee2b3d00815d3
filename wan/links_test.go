package wan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/wan"
)

func TestGatewaysThatDialEachOtherKeepOneLinkWithBothTerms(t *testing.T) {
	for seed := range uint64(4) { // either may be the one to go
		w, sites := newWorld(t, seed, "a", "b")
		a, b := sites[0].gateway(), sites[1].gateway()
		forth, back := w.link(a, b), w.link(b, a)
		forth.ends[0].terms.Import, back.ends[0].terms.Export = []string{"*.b.x"}, []string{"md.>"}
		w.run(2 * time.Second)
		m, d := sites[1].market(1), sites[0].desk(">")
		for _, topic := range []string{"md.b.x", "md.b.y", "secret.b.x"} {
			m.set(topic, "n", 1)
		}
		tries := len(forth.errors) + len(back.errors)
		w.run(5 * time.Second)
		require.NotEqual(t, forth.up(), back.up())
		require.Equal(t, tries, len(forth.errors)+len(back.errors))
		require.Equal(t, map[string]map[string]int64{"md.b.x": {"n": 1}}, d.books)
	}
}

func TestWrongLinksAreRefusedWithTheReason(t *testing.T) {
	w, sites := newWorld(t, 1, "a", "a", "b")
	a := sites[0].gateway()
	self, namesake, stranger := w.link(a, a), w.link(a, sites[1].gateway()), w.link(a, sites[2].gateway())
	stranger.ends[0].terms.Site = "c"
	w.run(6 * time.Second)
	require.ErrorContains(t, self.errors[0], "leads back to this very gateway")
	require.ErrorContains(t, namesake.errors[0], "same site name")
	require.ErrorContains(t, stranger.errors[0], `for site "c", not "b"`)

	hello := stream.Hello{Version: stream.Version}.Append(nil)
	for text, frames := range map[string][]byte{
		"speaks version 0":        stream.Hello{}.Append(nil),
		"speaks version 9":        (&stream.Peer{Version: 9}).Append(slices.Clip(hello)),
		"not a gateway":           stream.AppendNumber(slices.Clip(hello), stream.TypeProbe, 1),
		"not the stream protocol": []byte("GET / HTTP/1.1\r\n"),
	} {
		l := a.Accept(func(string, string) (wan.Terms, error) { return wan.Terms{}, nil }, func() {}, w.now())
		l.Receive(frames, w.now())
		require.ErrorContains(t, l.Err(), text)
		require.Contains(t, l.Goodbye().Text, text)
	}
}

func TestAPeerThatSaysNothingIsGivenUpAndDialledAgain(t *testing.T) {
	w, _, _ := chain(t, wan.Config{}, "a", "b")
	w.wires[0].stall(true)
	w.until("it is dialled again", 4*time.Second, func() bool { return len(w.wires[0].errors) > 0 })
	require.ErrorContains(t, w.wires[0].errors[0], "no handshake")
}

func TestOddFramesEndOnlyTheirOwnLink(t *testing.T) {
	var image []byte
	for _, part := range [][]byte{{1, 25, 0x42}, make([]byte, 16), {1, 0x81, 0x80, 0x80, 0x02, 1, 'x', 0x81}} {
		image = append(image, part...)
	}
	open := stream.Format{}.AppendOpen(stream.AppendNumber(nil, stream.TypeSelect, 1), 1, 1, "md.x")
	for text, frames := range map[string][]byte{
		"slot at byte":          slices.Concat(open, image),
		"channel 7 is not open": slices.Concat(open, stream.Format{}.AppendClose(nil, 7)),
		"has not been followed": stream.AppendNumber(nil, stream.TypeSelect, 99),
		"changed its site":      (&stream.Advert{Node: 5, Seq: 2, Site: "y"}).Append((&stream.Advert{Node: 5, Seq: 1, Site: "x"}).Append(nil)),
		"packed frame":          stream.AppendNumbers(nil, stream.TypePacked, 100, 1, 2, 3),
	} {
		w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
		d := sites[1].desk(">")
		w.linked()
		m, l := sites[2].market(3).open(5), w.wires[0].ends[1].Link
		l.Receive(frames, w.now())
		require.ErrorContains(t, l.Err(), text)
		require.Equal(t, stream.CodeMalformed, l.Goodbye().Code)
		w.run(time.Second)
		d.settle(m)
		require.Empty(t, w.wires[1].errors)
	}
}
