package topology

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The parser's cost grows with the square of each of these, so they are checked first.
const (
	maxYAMLNesting = 16
	maxYAMLText    = 200
	maxYAMLKeys    = 8192
)

// yamlVersionLine matches the line that marks softib's own format.
var yamlVersionLine = regexp.MustCompile(`(?m)^[\s{]*"?version"?\s*:\s*["']?1["']?\s*([,}#]|$)`)

func looksLikeYAML(name, text string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return strings.TrimSpace(text) != "" && (extension == ".yaml" || extension == ".yml" ||
		regexp.MustCompile(`(?m)^[\s{]*"?(version|hosts|switches|cables)"?\s*:`).MatchString(text[:min(len(text), maxYAMLBytes)]))
}

// A value is part of a YAML document, with its position for messages. It is
// empty, or has one of text, items and fields.
type value struct {
	at     position
	text   string
	items  []value
	fields []field
}

type field struct {
	key string
	value
}

func decodeYAML(name, text string) (value, error) {
	if len(text) > maxYAMLBytes {
		return value{}, fmt.Errorf("%s: a YAML topology is at most %d MiB; shorten it with ranges, or use ibnetdiscover's format", name, maxYAMLBytes>>20)
	}
	d := yamlDecoder{file: &name, anchors: map[string]value{}}
	tokens := lexer.Tokenize(stripWebFormatting(text))
	if err := d.checkSize(tokens); err != nil {
		return value{}, err
	}
	file, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return value{}, d.position(syntax.GetToken()).errorf("%s", cleanMessage(syntax.GetMessage()))
	} else if err != nil {
		return value{}, fmt.Errorf("%s: %s", name, cleanMessage(err.Error()))
	}
	bodies := slices.DeleteFunc(file.Docs, func(doc *ast.DocumentNode) bool {
		return doc.Body == nil || doc.Body.Type() == ast.DirectiveType
	})
	if len(bodies) != 1 {
		return value{}, fmt.Errorf("%s: a YAML topology is one document, and this file has %d", name, len(bodies))
	}
	return d.convert(bodies[0].Body)
}

// stripWebFormatting removes the no-break spaces and Markdown fences that come with text from a web page.
func stripWebFormatting(text string) string {
	return regexp.MustCompile("(?m)^```.*").ReplaceAllString(strings.ReplaceAll(text, "\u00a0", " "), "")
}

// cleanMessage quotes the control characters that the parser's messages repeat.
func cleanMessage(s string) string {
	if strings.Contains(s, "'\t'") {
		return "YAML is indented with spaces, and this line has a tab"
	}
	quoted := fmt.Sprintf("%.200q", s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

type yamlDecoder struct {
	file    *string
	anchors map[string]value
}

func (d *yamlDecoder) position(t *token.Token) position {
	return position{d.file, int32(t.Position.Line)}
}

func (d *yamlDecoder) checkSize(tokens token.Tokens) error {
	var depth, keys int
	for _, t := range tokens {
		indented := false
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth = max(0, depth-1)
		case token.MappingValueType, token.MappingKeyType:
			keys++
			indented = depth == 0
		case token.SequenceEntryType:
			indented = true
		}
		switch {
		case depth > maxYAMLNesting, indented && t.Position.Column > maxYAMLText:
			return d.position(t).errorf("this is nested more deeply than a topology can be")
		case len(t.Value) > maxYAMLText && t.Type != token.CommentType:
			return d.position(t).errorf("%.40q and what follows is longer than any name or cable", t.Value)
		case keys > maxYAMLKeys:
			return d.position(t).errorf("a YAML topology has at most %d keys; shorten it with lists and ranges", maxYAMLKeys)
		}
	}
	return nil
}

func (d *yamlDecoder) convert(node ast.Node) (value, error) {
	v := value{at: d.position(node.GetToken())}
	switch n := node.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		inner, err := d.convert(n.Value)
		d.anchors[n.Name.GetToken().Value] = inner
		return inner, err
	case *ast.AliasNode:
		inner, ok := d.anchors[n.Value.GetToken().Value]
		if !ok {
			return v, v.at.errorf("no anchor is named %.40q", n.Value.GetToken().Value)
		}
		return inner, nil
	case *ast.SequenceNode:
		for _, child := range n.Values {
			item, err := d.convert(child)
			if err != nil {
				return v, err
			}
			v.items = append(v.items, item)
		}
	case *ast.MappingNode:
		for _, pair := range n.Values {
			inner, err := d.convert(pair.Value)
			if err != nil {
				return v, err
			}
			if inner.text == "" {
				inner.at = d.position(pair.Key.GetToken())
			}
			v.fields = append(v.fields, field{pair.Key.GetToken().Value, inner})
		}
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		v.text = strings.TrimSpace(node.GetToken().Value)
	default:
		return v, v.at.errorf("a topology has no use for a YAML %s", strings.ToLower(node.Type().String()))
	}
	return v, nil
}

// object returns a mapping's values by key, and refuses other keys than these.
func (v value) object(what string, keys ...string) (map[string]value, error) {
	if v.text != "" || v.items != nil {
		return nil, v.at.errorf("%s is a mapping with the keys %s", what, strings.Join(keys, ", "))
	}
	byKey := make(map[string]value, len(v.fields))
	for _, f := range v.fields {
		if !slices.Contains(keys, f.key) {
			return nil, f.at.errorf("%s has no key %.40q; its keys are %s", what, f.key, strings.Join(keys, ", "))
		}
		byKey[f.key] = f.value
	}
	return byKey, nil
}

// list returns a sequence's items. Anything else stands for a list of one.
func (v value) list() []value {
	if v.text != "" || v.fields != nil {
		return []value{v}
	}
	return v.items
}

// words returns the text of each item of list.
func (v value) words() (words []string) {
	for _, item := range v.list() {
		words = append(words, item.text)
	}
	return words
}

// named yields the entries of a mapping by name, or of a list of names and
// such mappings.
func (v value) named(yield func(field) bool) {
	for _, item := range v.list() {
		entries := item.fields
		if entries == nil {
			entries = []field{{item.text, value{at: item.at}}}
		}
		for _, entry := range entries {
			if !yield(entry) {
				return
			}
		}
	}
}

// setting parses an object's value for key into *to, if it has one.
func setting[T any](object map[string]value, key string, to *T, parse func(string) (T, error)) error {
	v, ok := object[key]
	if !ok {
		return nil
	}
	parsed, err := parse(v.text)
	if err != nil {
		return v.at.errorf("%w", err)
	}
	*to = parsed
	return nil
}
