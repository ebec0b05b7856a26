package control

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
)

func TestStatusKeepsItsReleasedFields(t *testing.T) {
	text, err := os.ReadFile("testdata/released_status.json")
	if err != nil {
		t.Fatal(err)
	}
	var status Status
	if err := json.Unmarshal(text, &status); err != nil {
		t.Fatal(err)
	}
	written, err := json.Marshal(status)
	if err != nil {
		t.Fatal(err)
	}
	now := valuesByPath(t, written)
	for path, want := range valuesByPath(t, text) {
		if now[path] != want {
			t.Errorf("%s is %#v, and was released as %#v", path, now[path], want)
		}
	}
}

// valuesByPath returns each number, string and boolean of a JSON text, by a path such as .nodes[0].name.
func valuesByPath(t *testing.T, text []byte) map[string]any {
	var root any
	if err := json.Unmarshal(text, &root); err != nil {
		t.Fatal(err)
	}
	values := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				walk(path+"."+key, field)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			values[path] = value
		}
	}
	walk("", root)
	return values
}
