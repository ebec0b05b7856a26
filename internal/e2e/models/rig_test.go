package models

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A rig is a fabric whose programs note which provider serves them.
type rig struct {
	*harness.Fabric
	t     *testing.T
	notes string
}

func startRig(t *testing.T, shape ...string) rig {
	t.Helper()
	preload := harness.CompileC(t, "testdata/note_provider.c", "-shared", "-fPIC")
	shell := harness.Machine(t)
	notes := filepath.Join(shell.Dir(), "providers")
	return rig{shell.WithEnv("LD_PRELOAD="+preload, "PROVIDER_NOTES="+notes).Up(shape...), t, notes}
}

// wantServed fails unless the program has opened a device on the node, and the model's provider has served every program there.
func (r rig) wantServed(node, program string, model harness.Model) {
	r.t.Helper()
	notes, err := os.ReadFile(r.notes)
	if err != nil {
		r.t.Fatal(err)
	}
	seen := false
	for line := range strings.Lines(string(notes)) {
		if fields := strings.Fields(line); fields[0] == node {
			seen = seen || fields[1] == filepath.Base(program)
			if library := fields[2]; !strings.HasPrefix(library, "lib"+model.Provider+"-") && !strings.HasPrefix(library, "lib"+model.Provider+".") {
				r.t.Errorf("%s on %s was served by %s, want the provider %s", fields[1], node, library, model.Provider)
			}
		}
	}
	if !seen {
		r.t.Errorf("%s opened no device on %s:\n%s", program, node, notes)
	}
}
