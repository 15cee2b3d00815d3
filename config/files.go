package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is far above any real file, and refuses a tape or a device given by mistake.
const maxFileSize = 4 << 20

// readText reads UTF-8, or UTF-16 with a byte order mark.
func readText(file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("the file is longer than the limit of %s", Size(maxFileSize))
	}
	return text, err
}

// readFile reads a file that a setting names.
func readFile(path string) ([]byte, error) {
	if strings.Contains(path, "-----BEGIN") {
		return nil, errors.New("takes the name of a file, not its contents")
	}
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = readText(file)
	}
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", printable(path), err)
	}
	return text, nil
}

// ReadSecret reads a password or token from a file of one line, without its line end.
func ReadSecret(path string) (string, error) {
	text, err := readFile(path)
	if err != nil {
		return "", err
	}
	return onlyLine(path, text)
}

// ReadLine does the same for input that is already open.
func ReadLine(name string, input io.Reader) (string, error) {
	text, err := readText(input)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return onlyLine(name, text)
}

func onlyLine(name string, text []byte) (string, error) {
	secret := strings.Trim(string(text), "\r\n")
	if secret == "" || strings.ContainsAny(secret, "\r\n") {
		return "", fmt.Errorf("%s must hold exactly one line", printable(name))
	}
	return secret, nil
}

func errorOf[T any](_ T, err error) error { return err }
