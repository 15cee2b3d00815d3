package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// WithReloadable returns the running listeners with what a reload can change of them.
func WithReloadable(running, wanted []Listener) []Listener {
	running = slices.Clone(running)
	for i := range min(len(running), len(wanted)) {
		url := running[i].URL
		running[i] = wanted[i]
		running[i].URL = url
	}
	return running
}

// RestartNeeded returns an error that names the keys in which what a reload can reach differs from what is wanted.
func RestartNeeded[S any](reachable, wanted S) error {
	if keys := differences("", reflect.ValueOf(reachable), reflect.ValueOf(wanted)); keys != nil {
		return fmt.Errorf("only a restart can change %s", strings.Join(keys, ", "))
	}
	return nil
}

func differences(prefix string, a, b reflect.Value) (keys []string) {
	for field, value := range a.Fields() {
		key, other := prefix+field.Tag.Get("toml"), b.FieldByIndex(field.Index)
		if value.Kind() == reflect.Struct {
			keys = append(keys, differences(key+".", value, other)...)
		} else if !reflect.DeepEqual(value.Interface(), other.Interface()) {
			keys = append(keys, key)
		}
	}
	return keys
}
