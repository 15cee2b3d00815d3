// Package config loads and checks the servers' TOML files.
//
// A kind of file is a struct whose fields have toml tags, and a check method for
// what their types cannot say. The loader lists every fault, each with its line.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
)

// Error is one fault in a file. The loaders return all of them, joined, in the order of their lines.
type Error struct {
	File string
	Line int    // 0 if the fault has no one place
	Key  string // such as "limits.connections"; empty for a fault of syntax
	Err  error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(":%d", e.Line)
	}
	if e.Key != "" {
		place += ": " + e.Key
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// settings points to the struct for one kind of file, filled with its defaults.
type settings interface {
	check(*faults)
}

func load(path string, into settings) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return read(path, file, into)
}

func read(name string, file io.Reader, into settings) error {
	text, err := readText(file)
	if err != nil {
		return &Error{File: name, Err: err}
	}
	var tree map[string]any
	if err := toml.Unmarshal(text, &tree); err != nil {
		return syntaxError(name, text, err)
	}
	found := faults{file: name, lines: indexLines(text), failed: map[string]bool{}}
	found.setTable(reflect.ValueOf(into).Elem(), "", tree)
	into.check(&found)
	return found.join()
}

func syntaxError(file string, text []byte, err error) error {
	fault, cause := &Error{File: file}, strings.TrimPrefix(err.Error(), "toml: ")
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		var column int
		fault.Line, column = syntax.Position()
		// The parser would name only the first byte of a curly quote or a no-break space.
		line := bytes.Split(text, []byte("\n"))[fault.Line-1]
		if r, size := utf8.DecodeRune(line[min(column-1, len(line)):]); size > 1 {
			cause = fmt.Sprintf("unexpected %#U; outside a string, write plain quotes, spaces and letters", r)
		}
	}
	fault.Err = errors.New(printable(cause))
	return fault
}

// faults collects what is wrong with one file. It knows a setting by its path, such as listener[1].url.
type faults struct {
	file   string
	lines  map[string]int
	failed map[string]bool
	list   []*Error
}

// add records err, unless it is nil or only follows from an earlier fault in the same setting.
func (f *faults) add(path string, err error) {
	if err == nil {
		return
	}
	line := 0
	for at := path; at != ""; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
		if f.failed[at] {
			return
		}
		line = cmp.Or(line, f.lines[at])
	}
	f.failed[path] = true
	f.list = append(f.list, &Error{File: f.file, Line: line, Key: printable(listIndex.ReplaceAllString(path, "")), Err: err})
}

// has reports whether the file sets path, or anything under it.
func (f *faults) has(path string) bool { return f.lines[path] != 0 }

// within reports whether a fault has been found at path or under it.
func (f *faults) within(path string) bool {
	for failed := range f.failed {
		if rest, ok := strings.CutPrefix(failed, path); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return true
		}
	}
	return false
}

// refuseKeys adds a fault for each of a table's keys that the file sets.
func refuseKeys(f *faults, table, reason string, keys ...string) {
	for _, key := range keys {
		if f.has(child(table, key)) {
			f.add(child(table, key), errors.New(reason))
		}
	}
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

func (f *faults) join() error {
	slices.SortStableFunc(f.list, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	all := make([]error, len(f.list))
	for i, fault := range f.list {
		all[i] = fault
	}
	return errors.Join(all...)
}

// printable escapes whatever in text would act on a terminal.
func printable(text string) string {
	quoted := fmt.Sprintf("%.200q", text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func child(path, key string) string {
	if path == "" {
		return cmp.Or(key, `""`)
	}
	return path + "." + key
}

func element(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
