package config

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// The TOML library stops at the first value of a wrong type, so the document is
// decoded into plain maps and copied to the settings here, one value at a time.

// setTable fills a struct. No number may be negative, and a field with the tag zero:"refuse" may not be 0 or "".
// One with the tag is:"path" is taken from the file's folder, and one with is:"secret" is never quoted.
func (f *faults) setTable(target reflect.Value, path string, table map[string]any) {
	fields := fieldsByKey(target.Type())
	for _, key := range slices.Sorted(maps.Keys(table)) {
		field, known := fields[key]
		if !known {
			f.add(child(path, key), unknownKey(key, slices.Sorted(maps.Keys(fields))))
			continue
		}
		setting := target.FieldByIndex(field.Index)
		if _, isText := table[key].(string); !isText && field.Tag.Get("is") == "secret" {
			f.add(child(path, key), errors.New("must be a string in quotes"))
		}
		f.set(setting, child(path, key), table[key])
		if field.Tag.Get("is") == "path" && !setting.IsZero() && !filepath.IsAbs(setting.String()) {
			setting.SetString(filepath.Join(filepath.Dir(f.file), setting.String()))
		}
		if field.Tag.Get("zero") == "refuse" && setting.IsZero() {
			f.add(child(path, key), fmt.Errorf("must not be %#v; leave the key out for the default", setting.Interface()))
		}
	}
}

func fieldsByKey(table reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(table) {
		if !field.Anonymous {
			fields[field.Tag.Get("toml")] = field
		}
	}
	return fields
}

func unknownKey(key string, known []string) error {
	const longestKey = 64 // comparing a longer one would only take time
	typed := strings.ToLower(key[:min(len(key), longestKey)])
	distance := func(to string) int { return levenshtein.ComputeDistance(typed, to) }
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(nearest) <= max(len(typed), len(nearest))/2 {
		return fmt.Errorf("unknown key; did you mean %q?", nearest)
	}
	return fmt.Errorf("unknown key; the keys here are %s", strings.Join(known, ", "))
}

func (f *faults) set(target reflect.Value, path string, value any) {
	table, isTable := value.(map[string]any)
	list, isList := value.([]any)
	switch kind := target.Kind(); {
	case kind == reflect.Interface: // a table that another program reads
	case kind == reflect.Struct && isTable:
		f.setTable(target, path, table)
	case kind == reflect.Slice && isList:
		target.Set(reflect.MakeSlice(target.Type(), len(list), len(list)))
		for i, item := range list {
			f.set(target.Index(i), element(path, i), item)
		}
	default:
		f.add(path, setScalar(target, path, value))
	}
}

func setScalar(target reflect.Value, path string, value any) error {
	switch value := value.(type) {
	case string:
		text, err := expand(value)
		if err != nil {
			return err
		}
		if unit, ok := reflect.TypeAssert[encoding.TextUnmarshaler](target.Addr()); ok {
			return unit.UnmarshalText([]byte(text))
		}
		if target.Kind() == reflect.String {
			target.SetString(text)
			return nil
		}
	case float64:
		if target.CanFloat() {
			if !(value >= 0) || math.IsInf(value, 0) {
				return errors.New("must be finite and not negative")
			}
			target.SetFloat(value)
			return nil
		}
	case int64:
		if target.CanFloat() {
			return setScalar(target, path, float64(value))
		}
		if target.CanInt() && target.Type() != reflect.TypeFor[Duration]() {
			if value < 0 {
				return errors.New("must not be negative")
			}
			target.SetInt(value)
			return nil
		}
	case bool:
		if target.Kind() == reflect.Bool {
			target.SetBool(value)
			return nil
		}
	}
	return fmt.Errorf("must be %s, not %s", describeType(target.Type(), path), describeValue(value))
}

func describeType(t reflect.Type, path string) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Duration]():
		return durationForm
	case t == reflect.TypeFor[Size]():
		return sizeForm
	case kind == reflect.String:
		return "a string in quotes"
	case kind == reflect.Float64:
		return "a number"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Struct:
		return "a table"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return fmt.Sprintf("tables that each start with [[%s]]", listIndex.ReplaceAllString(path, ""))
	case kind == reflect.Slice:
		return `a list such as ["a", "b"]`
	}
	return "a whole number"
}

func describeValue(value any) string {
	switch value := value.(type) {
	case string:
		return fmt.Sprintf("the string %.40q", value)
	case map[string]any:
		return "a table"
	case []any:
		return "a list"
	case float64:
		return "a number with a point or an exponent"
	}
	return fmt.Sprint(value)
}

// reference matches $${, ${NAME}, and a ${ that is neither.
var reference = regexp.MustCompile(`\$\$\{|\$\{(\w+\})?`)

// expand replaces each ${NAME} from the environment. A lone $ stays, since passwords have them.
func expand(text string) (string, error) {
	var err error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := strings.Trim(match, "${}")
		value, set := os.LookupEnv(name)
		if name == "" {
			err = cmp.Or(err, errors.New("${ must be followed by a variable's name and }; write $${ for the characters themselves"))
		} else if !set {
			err = cmp.Or(err, fmt.Errorf("the environment variable %.80s is not set", name))
		}
		return value
	})
	return expanded, err
}
