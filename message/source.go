package message

import (
	"fmt"
	"strings"
)

// MaxSourceName is the length limit of a source's name, in bytes.
const MaxSourceName = 64

// CheckSourceName returns an error that says why name cannot be that of a source. It is spelt as a topic is.
func CheckSourceName(name string) error {
	if len(name) > MaxSourceName {
		return fmt.Errorf("source name %.40q... has %d bytes; the limit is %d", name, len(name), MaxSourceName)
	}
	return checkName("source name", name, false)
}

// SourceTopic returns the topic under [Sources] on which one publisher makes itself known.
func SourceTopic(name string, origin Origin) string {
	return strings.TrimSuffix(Sources, ">") + name + "." + origin.String()
}

// Source returns the name that the publisher shares with its standbys, and its priority among them.
func (e Extensions) Source() (name string, priority uint8, ok bool) {
	return ReadSource(string(e))
}

// ReadSource is [Extensions.Source] for extensions in either form. A source counts
// only as the first of them, so that the messages which have none cost no search.
func ReadSource[T string | []byte](extensions T) (name T, priority uint8, ok bool) {
	const head = 3 // the tag, the length and the priority
	if len(extensions) <= head || Tag(extensions[0]) != TagSource {
		return name, 0, false
	}
	size := int(extensions[1]) - 1
	if size < 1 || size > min(MaxSourceName, len(extensions)-head) {
		return name, 0, false
	}
	return extensions[head : head+size], extensions[2], true
}

// WithSource returns e with a source. A publisher replaces it with its own, or with none.
func (e Extensions) WithSource(name string, priority uint8) Extensions {
	return Extensions("").add(TagSource, string([]byte{priority})+name) + e.Without(TagSource)
}
