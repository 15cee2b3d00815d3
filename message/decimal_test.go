package message

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecimalsAreKeptAsWritten(t *testing.T) {
	for text, want := range map[string]Decimal{
		"187.25": {18725, -2}, "1.50": {150, -2}, "-0.05": {-5, -2}, "0.00": {0, -2}, "0.00000001": {1, -8}, "0": {0, 0},
		"9007199254740993": {9007199254740993, 0}, "-922337203.6854775808": {math.MinInt64, -10}, "9223372036854775807": {math.MaxInt64, 0},
	} {
		got, err := ParseDecimal(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, text, got.String())
	}
}

func TestOtherSpellingsOfNumbers(t *testing.T) {
	for text, want := range map[string]Value{
		"12": Int(12), "+12": Int(12), "-0": Int(0), "1e-8": Dec(1, -8), "1.5E+3": Dec(15, 2), ".5": Dec(5, -1), "5.": Dec(5, 0),
	} {
		got, err := ParseNumber(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-", ".", "e5", "1e", "1e+", "1.2.3", "1.-2", "1,5", " 1", "1_000", "0x10", "NaN", "1e5.0"} {
		_, err := ParseNumber(text)
		assert.ErrorContains(t, err, "is not a number", text)
	}
	for _, text := range []string{"9223372036854775808", "-9223372036854775809", "18446744073709551617", "1e128", "0.1e-128", "1e99999999999"} {
		_, err := ParseNumber(text)
		assert.ErrorContains(t, err, "does not fit", text)
	}
}

func exactly(d Decimal) *big.Rat {
	scale := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(max(int64(d.Exponent), -int64(d.Exponent))), nil))
	if d.Exponent < 0 {
		scale.Inv(scale)
	}
	return scale.Mul(scale, big.NewRat(d.Mantissa, 1))
}

func TestDecimalsAgainstFractions(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	next := func() Decimal { return Decimal{randomInt(random), pick(random, 0, -2, int8(random.Uint32()))} }
	for range 2000 {
		a, b := next(), next()
		require.Zero(t, exactly(a).Cmp(a.Rat()), a)
		require.Equal(t, exactly(a).Cmp(exactly(b)), a.Compare(b), "%v and %v", a, b)
		nearest, _ := exactly(a).Float64()
		require.Equal(t, nearest, a.Float64())
	}
	assert.Zero(t, Decimal{150, -2}.Compare(Decimal{15, -1}))
}

func FuzzParseDecimal(f *testing.F) {
	f.Add("-187.250e-3")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDecimal(text); err == nil {
			want, ok := new(big.Rat).SetString(text)
			require.True(t, ok)
			require.Zero(t, want.Cmp(exactly(d)))
		}
	})
}
