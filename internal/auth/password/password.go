// Package password makes and checks password hashes: argon2id in its standard text form, and bcrypt.
package password

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/argon2"
	"golang.org/x/crypto/bcrypt"
)

const (
	// A new hash takes 19 MiB and two passes, the least that is commonly advised.
	newMemory, newPasses = 19 << 10, 2
	saltSize, keySize    = 16, 32

	// A costlier hash would hold up every other log-in for seconds.
	maxMemory, maxWork, maxBcryptCost = 256 << 10, 1 << 20, 14

	// bcrypt would let in any password that begins with the same 72 bytes.
	maxBcryptLength = 72

	argonCost = "m=%d,t=%d,p=%d"
)

var (
	encoding   = base64.RawStdEncoding
	errNotHash = errors.New("must be an argon2id or bcrypt hash, not the password itself; spillway passwd makes one")
	errDamaged = errors.New("the hash is damaged or cut short; spillway passwd makes a new one")
)

// Hash is a parsed hash. No error or printed form of it shows the hash itself.
type Hash struct {
	// Cost is the same for all hashes that take equally long to check.
	Cost string
	// Threads is how many processors a check can keep busy.
	Threads int
	// Matches does the hashing, which takes tens of milliseconds.
	Matches func(password string) bool
}

// New returns the text of a hash with a fresh salt.
func New(password string) string {
	salt := make([]byte, saltSize)
	_, _ = rand.Read(salt) // it cannot fail
	key := argon2.IDKey([]byte(password), salt, newPasses, newMemory, 1, keySize)
	return fmt.Sprintf("$argon2id$v=19$"+argonCost+"$%s$%s", newMemory, newPasses, 1, encoding.EncodeToString(salt), encoding.EncodeToString(key))
}

// Parse reads the text of a hash.
func Parse(text string) (Hash, error) {
	parts := strings.Split(text, "$")
	if len(parts) > 1 && parts[0] == "" {
		switch parts[1] {
		case "argon2id":
			return parseArgon(parts[2:])
		case "2a", "2b", "2y":
			return parseBcrypt([]byte(text))
		}
	}
	return Hash{}, errNotHash
}

func parseArgon(parts []string) (Hash, error) {
	if len(parts) != 4 || parts[0] != "v=19" {
		return Hash{}, errDamaged
	}
	var memory, passes uint32
	var lanes uint8
	_, costErr := fmt.Sscanf(parts[1], argonCost, &memory, &passes, &lanes)
	salt, saltErr := encoding.DecodeString(parts[2])
	key, keyErr := encoding.DecodeString(parts[3])
	if errors.Join(costErr, saltErr, keyErr) != nil || passes == 0 || lanes == 0 || memory < 8*uint32(lanes) || len(salt) < 8 || len(key) < 16 {
		return Hash{}, errDamaged
	}
	if memory > maxMemory || uint64(memory)*uint64(passes) > maxWork {
		return Hash{}, fmt.Errorf("the hash is too costly: m may be up to %d, and m times t up to %d", maxMemory, maxWork)
	}
	return Hash{Cost: parts[1], Threads: int(lanes), Matches: func(password string) bool {
		return subtle.ConstantTimeCompare(key, argon2.IDKey([]byte(password), salt, passes, memory, lanes, uint32(len(key)))) == 1
	}}, nil
}

func parseBcrypt(text []byte) (Hash, error) {
	const length = 60
	cost, err := bcrypt.Cost(text)
	if err != nil || len(text) != length {
		return Hash{}, errDamaged
	}
	if cost > maxBcryptCost {
		return Hash{}, fmt.Errorf("the hash is too costly: bcrypt's cost may be up to %d", maxBcryptCost)
	}
	return Hash{Cost: fmt.Sprint("bcrypt ", cost), Threads: 1, Matches: func(password string) bool {
		return bcrypt.CompareHashAndPassword(text, []byte(password)) == nil && len(password) <= maxBcryptLength
	}}, nil
}
