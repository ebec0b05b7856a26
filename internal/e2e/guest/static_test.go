package guest

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() { register("StaticProgram", checkStaticProgram) }

// compileCases links the C cases statically, with the one provider that they need.
func compileCases(t *testing.T) string {
	sources, err := filepath.Glob("../verbs/testdata/cases/*.c")
	if err != nil {
		t.Fatal(err)
	}
	flags := []string{"-O1", "-static", "-DRDMA_STATIC_PROVIDERS=mlx4", "-lmlx4", "-libverbs", "-lnl-route-3", "-lnl-3"}
	return harness.CompileC(t, slices.Concat(sources, flags)...)
}

func checkStaticProgram(t *testing.T, r rig) {
	program := compileCases(t)
	r.Shell.Try("ldd", program).Want("not a dynamic executable")
	r.WantBytes(1<<10, func() {
		for _, name := range []string{"gather_and_scatter", "atomics", "type2_window_and_send_with_invalidate", "srq_limit_fires_once"} {
			r.a.Run(program, name).Want("^passed$")
		}
	})
}
