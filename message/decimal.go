package message

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// Decimal is the exact number Mantissa × 10^Exponent. It keeps trailing zeros,
// so 1.50 and 1.5 differ under == and are equal under [Decimal.Compare].
type Decimal struct {
	Mantissa int64
	Exponent int8
}

// ParseDecimal reads a number such as 187.25 or 1e-8, keeping every digit.
func ParseDecimal(text string) (Decimal, error) {
	digits, power := text, "0"
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		digits, power = text[:at], text[at+1:]
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	mantissa, mantissaErr := strconv.ParseInt(whole+fraction, 10, 64)
	exponent, exponentErr := strconv.ParseInt(power, 10, 32)
	exponent -= int64(len(fraction))
	err := errors.Join(mantissaErr, exponentErr)
	switch {
	case errors.Is(err, strconv.ErrSyntax) || strings.ContainsAny(fraction, "+-"):
		return Decimal{}, fmt.Errorf("%.40q is not a number", text)
	case err != nil || exponent < math.MinInt8 || exponent > math.MaxInt8:
		return Decimal{}, fmt.Errorf("%.40s does not fit an exact number, which has 18 digits and an exponent from -128 to 127", text)
	}
	return Decimal{mantissa, int8(exponent)}, nil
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
