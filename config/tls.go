package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// TLS reads the listener's files. It returns nil for a listener without TLS.
func (l Listener) TLS() (*tls.Config, error) {
	if !l.Encrypted() {
		return nil, nil
	}
	own, ownErr := readKeyPair(l.Certificate, l.Key)
	clients, clientsErr := readCA(l.ClientCA)
	if err := errors.Join(ownErr, clientsErr); err != nil {
		return nil, err
	}
	c := &tls.Config{Certificates: own, ClientCAs: clients}
	if l.RequireClientCertificate {
		c.ClientAuth = tls.RequireAndVerifyClientCert
	} else if clients != nil {
		c.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return c, nil
}

func (l Listener) checkTLS(f *faults, path string, of family) {
	if !l.Encrypted() {
		refuseKeys(f, path, "needs a "+of.secure+" listener", "certificate", "key", "client_ca", "require_client_certificate")
		return
	}
	if l.Certificate == "" && l.Key == "" {
		f.add(child(path, "certificate"), fmt.Errorf("a %s listener needs a certificate and a key", l.Scheme()))
	}
	if l.RequireClientCertificate && l.ClientCA == "" {
		f.add(child(path, "require_client_certificate"), errors.New("needs client_ca, to check them against"))
	}
	f.add(child(path, "certificate"), errorOf(readKeyPair(l.Certificate, l.Key)))
	f.add(child(path, "client_ca"), errorOf(readCA(l.ClientCA)))
}

// ClientTLS reads the PEM files of one who dials: whom to trust, and a certificate to
// log in by. Any may be "", and without a CA the system's are trusted.
func ClientTLS(ca, certificate, key string) (*tls.Config, error) {
	own, ownErr := readKeyPair(certificate, key)
	roots, rootsErr := readCA(ca)
	if err := errors.Join(ownErr, rootsErr); err != nil {
		return nil, err
	}
	c := &tls.Config{Certificates: own, RootCAs: roots}
	if own != nil {
		// Left to itself, TLS shows no certificate to a server that names other authorities, and the refusal would not say why.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own[0], nil }
	}
	return c, nil
}

func readKeyPair(certificateFile, keyFile string) ([]tls.Certificate, error) {
	if certificateFile == "" && keyFile == "" {
		return nil, nil
	}
	if certificateFile == "" || keyFile == "" {
		return nil, errors.New("a certificate and its key must be given together")
	}
	certificate, err := readFile(certificateFile)
	if err != nil {
		return nil, err
	}
	key, err := readFile(keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %s", printable(certificateFile), printable(keyFile), printable(err.Error()))
	}
	return []tls.Certificate{pair}, nil
}

func readCA(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	text, err := readFile(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", printable(file))
	}
	return pool, nil
}
