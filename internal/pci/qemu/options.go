package qemu

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// properties are the keys and values of one of QEMU's options.
type properties map[string]string

// valuesOf returns the argument of each use of an option. QEMU takes one dash or two (lookup_opt).
func valuesOf(argv []string, names ...string) (values []string) {
	for i := 1; i < len(argv)-1; i++ {
		if isOption(argv[i], names...) {
			values = append(values, argv[i+1])
		}
	}
	return values
}

func isOption(word string, names ...string) bool {
	name, hasDash := strings.CutPrefix(word, "-")
	return hasDash && slices.Contains(names, strings.TrimPrefix(name, "-"))
}

func hasOption(argv []string, name string) bool {
	return slices.ContainsFunc(argv, func(word string) bool { return isOption(word, name) })
}

// parseAll parses each use of an option. A first value that has no key belongs to impliedKey.
func parseAll(argv []string, impliedKey string, names ...string) (all []properties) {
	for _, text := range valuesOf(argv, names...) {
		all = append(all, parse(text, impliedKey))
	}
	return all
}

// parse reads JSON, or key=value,... with a doubled comma for a comma. QEMU itself reports what is malformed.
func parse(text, impliedKey string) properties {
	p := properties{}
	var object map[string]any
	if strings.HasPrefix(text, "{") && json.Unmarshal([]byte(text), &object) == nil {
		for key, value := range object {
			p[key] = fmt.Sprint(value)
		}
		return p
	}
	const comma = "\x00" // no argument has one
	for i, field := range strings.Split(strings.ReplaceAll(text, ",,", comma), ",") {
		key, value, hasValue := strings.Cut(strings.ReplaceAll(field, comma, ","), "=")
		switch {
		case !hasValue && i == 0:
			key, value = impliedKey, key
		case !hasValue:
			value = "on"
		}
		p[strings.ReplaceAll(key, "_", "-")] = value // as keyval_dashify does for -machine
	}
	return p
}

// isOn follows qapi_bool_parse.
func isOn(value string) bool { return slices.Contains([]string{"on", "yes", "true", "y"}, value) }
