package message

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

// Decimal is the exact number Mantissa × 10^Exponent. It keeps trailing zeros,
// so 1.50 and 1.5 differ under == and are equal under [Decimal.Compare].
type Decimal struct {
	Mantissa int64
	Exponent int8
}

// ParseDecimal reads a number such as 187.25 or 1e-8, keeping every digit.
func ParseDecimal(text string) (Decimal, error) {
	value, err := parseNumber(text)
	return Decimal{value.number, value.exponent}, err
}

// ParseNumber reads a number as the JSON form does: one with a point or an
// exponent is an exact decimal, and any other is an integer.
func ParseNumber(text string) (Value, error) { return parseNumber(text) }

func parseNumber[T ~string | ~[]byte](text T) (Value, error) {
	at, limit := 0, uint64(math.MaxInt64)
	if len(text) > 0 && text[0] == '-' {
		at, limit = 1, limit+1
	} else if len(text) > 0 && text[0] == '+' {
		at = 1
	}
	value := Value{typ: TypeInt}
	var mantissa uint64
	var exponent int64
	hasDigits, fits := false, true
	for ; at < len(text); at++ {
		if digit := text[at] - '0'; digit <= 9 {
			hasDigits, fits = true, fits && mantissa <= math.MaxInt64/10
			mantissa = mantissa*10 + uint64(digit)
			if value.typ == TypeDecimal {
				exponent--
			}
		} else if text[at] == '.' && value.typ == TypeInt {
			value.typ = TypeDecimal
		} else {
			break
		}
	}
	if at < len(text) && (text[at] == 'e' || text[at] == 'E') {
		// A power that is out of range comes back as the nearest, which does not fit either.
		if power, err := strconv.ParseInt(string(text[at+1:]), 10, 32); !errors.Is(err, strconv.ErrSyntax) {
			value.typ, exponent, at = TypeDecimal, exponent+power, len(text)
		}
	}
	switch {
	case !hasDigits || at < len(text):
		return Value{}, fmt.Errorf("%.40q is not a number", text)
	case !fits || mantissa > limit || exponent < math.MinInt8 || exponent > math.MaxInt8:
		return Value{}, fmt.Errorf("%.40s does not fit an exact number, which has 18 digits and an exponent from -128 to 127", text)
	case text[0] == '-':
		mantissa = -mantissa
	}
	value.number, value.exponent = int64(mantissa), int8(exponent)
	return value, nil
}

// String writes d in full, never with an exponent.
func (d Decimal) String() string { return string(d.append(nil)) }

func (d Decimal) append(dst []byte) []byte {
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], d.Mantissa, 10)
	if d.Mantissa < 0 {
		dst, digits = append(dst, '-'), digits[1:]
	}
	point := len(digits) + int(d.Exponent)
	switch {
	case d.Exponent >= 0 && d.Mantissa == 0:
		return append(dst, '0')
	case d.Exponent >= 0:
		return appendZeros(append(dst, digits...), int(d.Exponent))
	case point <= 0:
		return append(appendZeros(append(dst, "0."...), -point), digits...)
	}
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
}

func appendZeros(dst []byte, count int) []byte {
	for range count {
		dst = append(dst, '0')
	}
	return dst
}

// Rat returns d as an exact fraction, for arithmetic.
func (d Decimal) Rat() *big.Rat {
	rat, _ := new(big.Rat).SetString(d.String())
	return rat
}

// Float64 returns the float nearest to d.
func (d Decimal) Float64() float64 {
	nearest, _ := strconv.ParseFloat(d.String(), 64)
	return nearest
}

// Compare returns -1, 0 or +1 as d is less than, equal to or greater than other.
func (d Decimal) Compare(other Decimal) int {
	if d.Exponent == other.Exponent {
		return cmp.Compare(d.Mantissa, other.Mantissa)
	}
	return d.Rat().Cmp(other.Rat())
}
