package survival

import (
	"os"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestAKilledDaemonsSocketsAreExplainedAndReplaced(t *testing.T) {
	f := harness.Start(t)
	shell := f.Node("node1").Start("sh", "-c", `echo started; read _; exec ibv_devinfo`)
	shell.AwaitOutput("started")
	if err := syscall.Kill(f.DaemonPID(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the fabric is known to be gone", func() bool { return f.Try("status").Status != 0 })
	shell.Wait().Want("softib: cannot reach the fabric")
	f.Try("status").Want(`is not running; softib up --fabric \S+ starts it`)
	f.Softib("up")
	wantWorking(t, f)
}

func TestAMissingRuntimeDirectory(t *testing.T) {
	m := harness.Machine(t)
	m.WithEnv("XDG_RUNTIME_DIR=/nowhere", "TMPDIR="+m.Dir()).Run("softib", "run", "--private", "--", "ibv_devinfo").Want("PORT_ACTIVE")
	m.WithEnv("XDG_RUNTIME_DIR=/nowhere", "TMPDIR=/nowhere").Try("softib", "run", "--", "true").Want("set XDG_RUNTIME_DIR or TMPDIR: .*/nowhere")

	// A logout takes the directory from under a running fabric.
	f := m.Up()
	daemon := f.DaemonPID()
	shell := f.Node("node1").Start("sh", "-c", `echo started; read _; exec ibv_devinfo`)
	shell.AwaitOutput("started")
	if err := os.RemoveAll(string(placeOf(f))); err != nil {
		t.Fatal(err)
	}
	shell.Wait().Want("softib: cannot reach the fabric .*No such file")
	f.Softib("up")
	_ = syscall.Kill(daemon, syscall.SIGTERM) // or it would take ten seconds to find itself replaced
	wantWorking(t, f)
}

// Each count of inodes runs out at another step of starting a fabric and showing a node's files.
func TestAFullRuntimeDirectory(t *testing.T) {
	m := harness.Machine(t).WithWrapper(harness.Unshare(t, "--map-root-user", "--mount")...)
	const script = `mount -t tmpfs -o "$0" full "$XDG_RUNTIME_DIR" && softib run --private -- cat /sys/class/infiniband/softib0/node_desc
		mount -o remount,size=10m,nr_inodes=10000 "$XDG_RUNTIME_DIR" && softib run --private -- echo recovered`
	for _, room := range []string{"size=4k", "nr_inodes=1", "nr_inodes=2", "nr_inodes=3", "nr_inodes=4", "nr_inodes=5", "nr_inodes=6", "nr_inodes=7", "nr_inodes=20"} {
		m.Run("sh", "-c", script, room+",mode=700").Want("softib: .*no space left on device", "set XDG_RUNTIME_DIR", "^recovered$")
	}
}
