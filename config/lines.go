package config

import (
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"
)

// lineIndex notes where each path is written, which a decoded document has forgotten.
type lineIndex struct {
	lines    map[string]int
	lineEnds []uint32
	tables   map[string]int // how many [[tables]] each path has had so far
}

// indexLines maps each path in a valid TOML document to its line.
func indexLines(text []byte) map[string]int {
	index := lineIndex{lines: map[string]int{}, tables: map[string]int{}}
	for offset, b := range text {
		if b == '\n' {
			index.lineEnds = append(index.lineEnds, uint32(offset))
		}
	}
	var parser unstable.Parser
	parser.Reset(text)
	for table := ""; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			index.value(index.key(table, node), node.Value())
		} else {
			table = index.key("", node)
		}
	}
	return index.lines
}

// key follows the dotted key of node from path, and returns where it leads.
func (x *lineIndex) key(path string, node *unstable.Node) string {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		path = child(path, string(part.Data))
		x.note(path, part)
		if node.Kind == unstable.ArrayTable && parts.IsLast() {
			x.tables[path]++
		}
		if count := x.tables[path]; count > 0 {
			path = element(path, count-1)
			x.note(path, part)
		}
	}
	return path
}

func (x *lineIndex) value(path string, node *unstable.Node) {
	x.note(path, node)
	for i, children := 0, node.Children(); children.Next(); i++ {
		if inner := children.Node(); node.Kind == unstable.InlineTable {
			x.value(x.key(path, inner), inner.Value())
		} else {
			x.value(element(path, i), inner)
		}
	}
}

func (x *lineIndex) note(path string, node *unstable.Node) {
	if x.lines[path] == 0 && node.Raw.Length > 0 {
		before, _ := slices.BinarySearch(x.lineEnds, node.Raw.Offset)
		x.lines[path] = before + 1
	}
}
