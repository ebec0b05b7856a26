package internal

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const releasedAPI = "testdata/released_api.txt"

var update = flag.Bool("update", false, "add today's declarations to "+releasedAPI)

func TestReleasedGoAPIIsStillThere(t *testing.T) {
	text, err := os.ReadFile(releasedAPI)
	if err != nil {
		t.Fatal(err)
	}
	var now []string
	packages := importer.ForCompiler(token.NewFileSet(), "gc", openExportData)
	for _, name := range []string{"fabrictest", "rdmanet", "verbs"} {
		p, err := packages.Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		now = append(now, declarations(p)...)
	}
	for line := range strings.Lines(string(text)) {
		if !slices.Contains(now, line) {
			t.Errorf("this was released, and is gone or changed: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(releasedAPI, []byte(strings.Join(now, "")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func openExportData(path string) (io.ReadCloser, error) {
	file, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
	if err != nil {
		return nil, fmt.Errorf("go list -export %s: %w", path, err)
	}
	return os.Open(strings.TrimSpace(string(file)))
}

// parameterName matches what a signature can change without breaking its callers.
var parameterName = regexp.MustCompile(`(\(|, )\w+ `)

// declarations returns a line for each exported name, field and method of a package.
func declarations(p *types.Package) (lines []string) {
	add := func(name string, t types.Type, suffix string) {
		spelling := parameterName.ReplaceAllString(types.TypeString(t, (*types.Package).Name), "$1")
		lines = append(lines, fmt.Sprintf("%s.%s %s%s\n", p.Name(), name, spelling, suffix))
	}
	addMember := func(owner string, member types.Object) {
		if member.Exported() {
			add(owner+"."+member.Name(), member.Type(), "")
		}
	}
	for _, name := range p.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := p.Scope().Lookup(name).(type) {
		case *types.Const:
			add(name, object.Type(), " = "+object.Val().String())
		case *types.TypeName:
			structure, isStruct := object.Type().Underlying().(*types.Struct)
			if isStruct {
				add(name, types.NewStruct(nil, nil), "")
				for field := range structure.Fields() {
					addMember(name, field)
				}
			} else {
				add(name, object.Type().Underlying(), "")
			}
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				addMember(name, method.Obj())
			}
		default:
			add(name, object.Type(), "")
		}
	}
	return lines
}
