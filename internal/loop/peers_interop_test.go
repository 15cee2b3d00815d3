//go:build unix && interop

package loop

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testca"
	"github.com/spillway/spillway/internal/transport"
)

// echoServer is a loop that sends back what it gets, to clients that a test starts as programs.
type echoServer struct {
	*owner
	authority *testca.Authority
	acceptor  transport.Acceptor
	ctx       context.Context
}

func startEcho(t *testing.T, scheme transport.Scheme, clients tls.ClientAuthType) *echoServer {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &echoServer{owner: start(t), authority: testca.New(t.TempDir()), ctx: ctx}
	s.acceptor = transport.Acceptor{
		Scheme: scheme, Timeout: time.Minute, Subprotocols: []string{transport.Subprotocol},
		TLS:     transport.ServerTLS(&tls.Config{Certificates: []tls.Certificate{s.authority.Issue("server").Certificate}, ClientCAs: s.authority.Pool(), ClientAuth: clients}),
		Refused: func(_ string, why *transport.Refusal) { t.Log("refused:", why) },
	}
	require.NoError(t, s.listener.SetDeadline(time.Now().Add(time.Minute)))
	on(s.owner, func() bool { s.echoing = true; return true })
	return s
}

// admit takes the next connection, and returns the name on its certificate.
func (s *echoServer) admit() (name string) {
	socket, err := s.listener.AcceptTCP()
	require.NoError(s.t, err)
	layers, ok := s.acceptor.Accept(s.ctx, socket)
	require.True(s.t, ok)
	require.NoError(s.t, s.Add(socket, layers, 0))
	if certificate := on(s.owner, (<-s.opened).Certificate); certificate != nil {
		return certificate.Subject.CommonName
	}
	return ""
}

func TestOpenSSL(t *testing.T) {
	for _, version := range []string{"-tls1_2", "-tls1_3"} {
		t.Run(version, func(t *testing.T) {
			s := startEcho(t, "tls", tls.RequireAndVerifyClientCert)
			alice := s.authority.Issue("alice")
			client := exec.CommandContext(s.ctx, "openssl", "s_client", "-connect", s.listener.Addr().String(), version, "-brief",
				"-CAfile", s.authority.File, "-verify_return_error", "-verify_ip", "127.0.0.1", "-cert", alice.File, "-key", alice.KeyFile)
			keyboard, err := client.StdinPipe()
			require.NoError(t, err)
			output, err := client.StdoutPipe()
			require.NoError(t, err)
			client.Stderr = client.Stdout
			require.NoError(t, client.Start())
			require.Equal(t, "alice", s.admit())

			screen := bufio.NewScanner(output)
			say := func(line, answer string) {
				_, err := fmt.Fprintln(keyboard, line)
				require.NoError(t, err)
				for screen.Scan() && screen.Text() != answer {
					t.Log(screen.Text())
				}
				require.Equal(t, answer, screen.Text())
			}
			long := strings.Repeat("0123456789", 5000)
			say(long, long)
			if version == "-tls1_3" {
				say("K", "KEYUPDATE") // which asks the server to update its key too
				say(long, long)
				say("k", "KEYUPDATE")
				say("again", "again")
			}
			require.NoError(t, keyboard.Close())
			rest, _ := io.ReadAll(output)
			require.NoError(t, client.Wait(), "%s", rest)
		})
	}
}

func TestAnOpenSSLClientThatDistrustsTheServerIsExplained(t *testing.T) {
	s := startEcho(t, "tls", tls.NoClientCert)
	var cause string
	s.acceptor.Refused = func(_ string, why *transport.Refusal) { cause = why.Text }
	client := exec.CommandContext(s.ctx, "openssl", "s_client", "-connect", s.listener.Addr().String(), "-verify_return_error")
	require.NoError(t, client.Start())
	socket, err := s.listener.AcceptTCP()
	require.NoError(t, err)
	_, ok := s.acceptor.Accept(s.ctx, socket)
	require.False(t, ok)
	require.Error(t, client.Wait())
	require.Regexp(t, "does not trust|unknown certificate authority", cause)
}

// Each script sends a mebibyte, and fails unless the same comes back and the connection ends cleanly.
const (
	nodePrelude = `
const { env } = process, fs = require('fs'), sent = require('crypto').randomBytes(1 << 20);
let got = Buffer.alloc(0);
const whole = data => (got = Buffer.concat([got, Buffer.from(data)])).length >= sent.length;
const end = clean => process.exit(clean && got.equals(sent) ? 0 : 1);
process.exitCode = 1;
`
	nodeTLS = `
const { hostname, port } = new URL(env.SERVER);
const socket = require('tls').connect({ host: hostname, port, cert: fs.readFileSync(env.CERT), key: fs.readFileSync(env.KEY), maxVersion: env.VERSION });
socket.write(sent);
socket.on('data', data => whole(data) && socket.end()).on('close', failed => end(!failed));
`
	nodeWebSocket = `
const socket = new WebSocket(env.SERVER, ['chat', 'spillway']);
socket.binaryType = 'arraybuffer';
socket.onopen = () => { socket.send(sent.subarray(0, 5)); socket.send(sent.subarray(5)); };
socket.onmessage = event => whole(event.data) && socket.close(1000);
socket.onclose = event => end(event.wasClean && event.code === 1000 && socket.protocol === 'spillway');
`
)

func TestNode(t *testing.T) {
	for _, c := range []struct {
		scheme                transport.Scheme
		script, version, name string
	}{
		{"tls", nodeTLS, "TLSv1.2", "alice"}, {"tls", nodeTLS, "TLSv1.3", "alice"}, {"ws", nodeWebSocket, "", ""}, {"wss", nodeWebSocket, "", ""},
	} {
		t.Run(string(c.scheme)+c.version, func(t *testing.T) {
			s := startEcho(t, c.scheme, tls.VerifyClientCertIfGiven)
			alice := s.authority.Issue("alice")
			client := exec.CommandContext(s.ctx, "node", "--experimental-websocket", "-e", nodePrelude+c.script)
			client.Env = append(client.Environ(), fmt.Sprintf("SERVER=%s://%s", c.scheme, s.listener.Addr()),
				"NODE_EXTRA_CA_CERTS="+s.authority.File, "CERT="+alice.File, "KEY="+alice.KeyFile, "VERSION="+c.version)
			client.Stderr = t.Output()
			require.NoError(t, client.Start())
			require.Equal(t, c.name, s.admit())
			require.NoError(t, client.Wait())
		})
	}
}
