package transport

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func directPair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	far, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	return Direct(near.(*net.TCPConn)), Direct(far.(*net.TCPConn))
}

func TestDirectCarriesMoreThanASocketHolds(t *testing.T) {
	near, far := directPair(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	go func() {
		defer near.Close()
		n, err := near.Write(sent)
		assert.NoError(t, err)
		assert.Equal(t, len(sent), n)
	}()
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.True(t, string(sent) == string(got))
}

func TestDirectEndsAsASocketDoes(t *testing.T) {
	near, far := directPair(t)
	require.NoError(t, near.SetDeadline(time.Now().Add(20*time.Millisecond)))
	_, err := near.Write(make([]byte, 64<<20))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	_, err = near.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)

	require.NoError(t, near.SetDeadline(time.Time{}))
	require.NoError(t, far.Close())
	_, err = near.Write(make([]byte, 64<<20))
	assert.Error(t, err)
	_, err = far.Read(make([]byte, 1))
	assert.ErrorIs(t, err, net.ErrClosed)
}

func TestDirectAllocatesNothing(t *testing.T) {
	near, far := directPair(t)
	data := make([]byte, 1)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		_, _ = near.Write(data)
		_, _ = far.Read(data)
	}))
}
