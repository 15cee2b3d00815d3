// Package testca is a certificate authority for tests and benchmarks. It panics if it cannot write its files.
package testca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"
)

// Pair is a certificate and its key, in memory and as PEM files.
type Pair struct {
	tls.Certificate
	File, KeyFile string
}

// Authority signs certificates.
type Authority struct {
	Pair
	dir string
}

// New makes an authority that keeps its files in a folder.
func New(dir string) *Authority {
	a := &Authority{dir: dir}
	a.Pair = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return a
}

// Issue makes a certificate with a common name. It serves a client, or a server on loopback under that name too.
func (a *Authority) Issue(name string) Pair {
	return a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name, "localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// Pool holds the authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Leaf)
	return pool
}

// Client returns the settings of a client that trusts the authority, and shows a certificate if it is given one.
func (a *Authority) Client(own ...Pair) *tls.Config {
	config := &tls.Config{RootCAs: a.Pool()}
	for _, pair := range own {
		config.Certificates = append(config.Certificates, pair.Certificate)
	}
	return config
}

func (a *Authority) sign(template *x509.Certificate) Pair {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	parent, signer := a.Leaf, a.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	file := a.save("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)))
	keyFile := a.save("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	return Pair{must(tls.LoadX509KeyPair(file, keyFile)), file, keyFile}
}

func (a *Authority) save(kind string, der []byte) string {
	file := must(os.CreateTemp(a.dir, "*.pem"))
	defer file.Close()
	must(file.Write(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	return file.Name()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
