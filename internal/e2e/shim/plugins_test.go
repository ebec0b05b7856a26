package shim

import (
	"path/filepath"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// installHost returns a program that has its plugin in a directory beside it.
func installHost(t *testing.T) string {
	t.Helper()
	plugin := compile(t, "plugin.c", "-shared", "-fPIC")
	host := harness.CompileC(t, "testdata/host.c", "-rdynamic", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins", "-ldl")
	dir := harness.TempDir(t)
	machine := harness.Machine(t)
	for _, number := range []string{"", "0", "1", "2", "3"} {
		machine.Run("install", "-D", plugin, filepath.Join(dir, "plugins", "libplugin"+number+".so"))
	}
	machine.Run("install", host, filepath.Join(dir, "host"))
	return filepath.Join(dir, "host")
}

func TestPluginsReachTheFabricHoweverTheyAreLoaded(t *testing.T) {
	host := installHost(t)
	ways := []string{"plainly", "deeply", "deeply_and_lazily", "into_namespaces", "into_a_namespace_that_exists"}
	onEachModel(t, func(_ *testing.T, _ harness.Model, f *harness.Fabric) {
		wantPasses(f.Node("node1"), host, ways...)
	})
	wantPasses(harness.Start(t, "--adapter", "mlx4", "--link-layer", "roce", "--zero-copy").Node("node1"), host, ways...)
}

func TestLoaderIsOtherwiseUndisturbed(t *testing.T) {
	wantPasses(harness.Start(t).Node("node1"), installHost(t), "again_and_again", "what_is_absent")
}

func TestThreadsMayLoadPluginsAtOnce(t *testing.T) {
	wantPasses(harness.Start(t).Node("node1"), installHost(t), "from_many_threads")
}
