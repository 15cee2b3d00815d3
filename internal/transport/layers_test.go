package transport

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"io"
	"regexp"
	"slices"
	"testing"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/chacha20poly1305"
)

// This also pins what Go does not promise: crypto/tls survives a temporary error at any point of a record.
func TestInputAndOutputCutAtEveryByte(t *testing.T) {
	forEachStack(t, func(t *testing.T, c *pair) {
		data := pattern(150)
		for cut := range 200 {
			input := c.sent(data)
			require.Less(t, len(input), 200)
			at := min(cut, len(input))
			require.True(t, c.receive(input[:at]) && c.receive(input[at:]))
			require.Equal(t, data, c.received.Next(c.received.Len()), cut)

			c.layers.Write(data)
			rest := slices.Clone(c.down.Bytes()[min(cut, c.down.Len()):])
			c.down.Truncate(c.down.Len() - len(rest))
			first := c.waiting()
			c.down.Write(rest)
			require.Equal(t, data, append(first, c.waiting()...), cut)
		}
	})
}

func TestALargeInputInPieces(t *testing.T) {
	forEachStack(t, func(t *testing.T, c *pair) {
		for piece, size := range map[int]int{1: 40_000, 3: 70_000, 64 << 10: 1 << 20} {
			data := pattern(size)
			for part := range slices.Chunk(c.sent(data), piece) {
				require.True(t, c.receive(part))
			}
			require.True(t, bytes.Equal(data, c.received.Next(c.received.Len())), piece)
		}
	})
}

func TestAWriteIsOneCallToTheSocket(t *testing.T) {
	forEachStack(t, func(t *testing.T, c *pair) {
		for _, size := range []int{1, 126, maxRecord - 5, maxRecord - 4, maxRecord - 3, maxRecord, maxRecord + 1, 2 * maxRecord, 1 << 16, maxHeld, 2 << 20} {
			c.sends = 0
			c.layers.Write(pattern(size))
			require.LessOrEqual(t, c.sends, 1+(size-1)/maxHeld, size)
			require.True(t, bytes.Equal(pattern(size), c.waiting()), size)
		}
	})
}

func TestLayersAllocateNothing(t *testing.T) {
	forEachStack(t, func(t *testing.T, c *pair) {
		data := pattern(40_000)
		// Under the race detector crypto/tls's pool drops some buffers, so the best round counts.
		rounds := make([]float64, 50)
		for i := range rounds {
			rounds[i] = testing.AllocsPerRun(1, func() {
				c.layers.Write(data)
				c.down.Reset()
			})
		}
		require.Zero(t, slices.Min(rounds))
	})
}

func TestTheClientSeesACleanEndAndNothingAfterIt(t *testing.T) {
	forEachStack(t, func(t *testing.T, c *pair) {
		c.layers.Write([]byte("last"))
		c.layers.CloseWrite()
		sends := c.sends
		c.layers.Write([]byte("too late"))
		c.layers.CloseWrite()
		require.Equal(t, sends, c.sends)
		got, err := io.ReadAll(c.client)
		require.NoError(t, err)
		require.Equal(t, "last", string(got))
	})
}

func TestAClientThatClosesIsHeardOutAndAnswered(t *testing.T) {
	forEachStack(t, func(t *testing.T, c *pair) {
		last := slices.Clone(c.sent([]byte("last")))
		require.NoError(t, c.client.(interface{ CloseWrite() error }).CloseWrite())
		require.False(t, c.receive(append(last, c.up.Bytes()...)))
		require.Equal(t, "last", c.received.String())
		_, err := c.client.Read(make([]byte, 100))
		require.ErrorIs(t, err, io.EOF)
		require.Empty(t, c.refusals)
	})
}

func TestADamagedRecordEndsTheConnection(t *testing.T) {
	p := listen(t, "tls")
	c := p.pair(p.authority.Client())
	record := c.sent([]byte("order"))
	record[len(record)-1]++
	require.False(t, c.receive(record))
	require.Empty(t, c.received.Bytes())
	p.refused(RefusedTLS, "bad record MAC")
	_, err := c.client.Read(make([]byte, 1))
	require.ErrorContains(t, err, "bad record MAC")
}

func TestTheClientLearnsWhyItsFrameWasRefused(t *testing.T) {
	p := listen(t, "ws")
	c := p.pair(nil)
	require.False(t, c.receive(masked(ws.OpText, true, []byte("hello"))))
	p.refused(RefusedWebSocket, "text messages are not taken")
	_, err := c.client.Read(make([]byte, 100))
	require.ErrorContains(t, err, `code 1003: "text messages are not taken`)
}

func TestPingsAreAnsweredUntilTooManyAnswersAreUnread(t *testing.T) {
	p := listen(t, "ws")
	c := p.pair(nil)
	ping := func() bool { return c.receive(masked(ws.OpPing, true, pattern(100))) }
	pong := ws.MustCompileFrame(ws.NewPongFrame(pattern(100)))
	for range 2 * maxUnread / len(pong) {
		require.True(t, ping())
		require.Equal(t, pong, c.down.Next(c.down.Len()))
	}
	c.blocked = true
	c.layers.Write(pattern(2 * maxUnread)) // the caller's own writes do not count
	for range maxUnread / len(pong) {
		require.True(t, ping())
	}
	require.False(t, ping())
	p.refused("unread_answers", "65536 bytes")
}

// sealer writes a TLS 1.3 client's records, since Go's client never starts a key update.
type sealer struct {
	t        *testing.T
	suite    uint16
	secret   []byte
	sequence uint64
}

func (s *sealer) expand(label string, size int) []byte {
	label = "tls13 " + label
	derived, err := hkdf.Expand(sha256.New, s.secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size)
	require.NoError(s.t, err)
	return derived
}

func (s *sealer) record(kind byte, content ...byte) []byte {
	aead, err := chacha20poly1305.New(s.expand("key", chacha20poly1305.KeySize))
	if s.suite == tls.TLS_AES_128_GCM_SHA256 {
		block, _ := aes.NewCipher(s.expand("key", 16))
		aead, err = cipher.NewGCM(block)
	}
	require.NoError(s.t, err)
	nonce := s.expand("iv", aead.NonceSize())
	binary.BigEndian.PutUint64(nonce[4:], binary.BigEndian.Uint64(nonce[4:])^s.sequence)
	s.sequence++
	header := []byte{23, 3, 3, 0, byte(len(content) + 1 + aead.Overhead())}
	return aead.Seal(slices.Clone(header), nonce, append(content, kind), header)
}

func TestKeyUpdatesInTinyPieces(t *testing.T) {
	p := listen(t, "tls")
	config := p.authority.Client()
	var keys bytes.Buffer
	config.KeyLogWriter = &keys
	c := p.pair(config)
	secret, err := hex.DecodeString(regexp.MustCompile(`CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)`).FindStringSubmatch(keys.String())[1])
	require.NoError(t, err)
	s := sealer{t: t, suite: c.layers.tls.ConnectionState().CipherSuite, secret: secret}

	const handshakeRecord, dataRecord, keyUpdate, answerWanted = 22, 23, 24, 1
	for round := range byte(20) {
		input := append(s.record(handshakeRecord, keyUpdate, 0), s.record(handshakeRecord, 0, 1, answerWanted)...)
		s.secret, s.sequence = s.expand("traffic upd", sha256.Size), 0
		for piece := range slices.Chunk(append(input, s.record(dataRecord, round)...), 1+int(round)) {
			require.True(t, c.receive(piece))
		}
		require.Equal(t, []byte{round}, c.received.Next(2))
		require.NotZero(t, c.down.Len(), "the server did not update its own key")
		c.layers.Write([]byte{round})
		require.Equal(t, []byte{round}, c.waiting())
	}
}
