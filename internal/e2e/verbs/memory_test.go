package verbs

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// The ways to a program's memory, as softib status --json names them.
const (
	sharedPages = "shared"
	processVM   = "process_vm"
	procMem     = "proc_mem"
)

// wantWay moves checked data between two nodes, and nearly all of it must go one way.
func wantWay(t *testing.T, f *harness.Fabric, way string, a, b harness.Shell) {
	t.Helper()
	startTransfer(t, a, b).finish()
	one, other := startPeer(t, a, "last_byte_poller"), startPeer(t, b, "last_byte_poller")
	introduce(one, other)
	one.Succeed()
	other.Succeed()

	var status struct {
		Bytes  uint64
		Memory map[string]uint64
	}
	f.Status(&status)
	for name, bytes := range status.Memory {
		if name != way && bytes > status.Bytes/10 { // commands move a few bytes too
			t.Errorf("of %d bytes, %d went by %s", status.Bytes, bytes, name)
		}
	}
	if status.Bytes == 0 || status.Memory[way] < status.Bytes {
		t.Errorf("of %d bytes, only %d went by %s", status.Bytes, status.Memory[way], way)
	}
}

func TestPrivateMemoryGoesByProcessVM(t *testing.T) {
	f := harness.Unprivileged(t).Up()
	wantWay(t, f, processVM, f.Node("node1"), f.Node("node2"))
}

func TestSharedMemoryIsMapped(t *testing.T) {
	f := harness.Unprivileged(t).WithEnv("MEMORY=memfd").Up()
	wantWay(t, f, sharedPages, f.Node("node1"), f.Node("node2"))
}

func TestSeccompLeavesProcMem(t *testing.T) {
	f := harness.Unprivileged(t).WithWrapper(harness.CompileC(t, "testdata/refuse_process_vm.c")).Up()
	wantWay(t, f, procMem, f.Node("node1"), f.Node("node2"))
}

// newPIDNamespace is a wrapper that keeps the user's id.
func newPIDNamespace(t *testing.T) []string {
	t.Helper()
	return harness.Unshare(t, "--map-current-user", "--pid", "--kill-child", "--mount-proc")
}

func TestProgramsInPIDNamespacesOfTheirOwn(t *testing.T) {
	f := harness.Start(t)
	wrapper := newPIDNamespace(t)
	wantWay(t, f, processVM, f.Node("node1").WithWrapper(wrapper...), f.Node("node2").WithWrapper(wrapper...))
}

// The daemon cannot see programs outside its namespace, so they have no pid for it.
func TestDaemonInAPIDNamespaceOfItsOwn(t *testing.T) {
	f := &harness.Fabric{Name: "inner", Shell: harness.Machine(t)}
	container := f.Shell.WithWrapper(newPIDNamespace(t)...).
		Start("sh", "-c", `"$0" up --fabric "$1" && echo ready && cat`, harness.Softib(t), f.Name)
	container.AwaitOutput("^ready$")
	wantWay(t, f, procMem, f.Node("node1"), f.Node("node2"))
}

// yamaScript takes the name of the cases program. At scope 1 a program can name who may trace it;
// from 2 on it cannot.
const yamaScript = `
chmod -R a+rX .
cp -r . /tmp/user && chown -R nobody /tmp/user && cd /tmp/user
export PATH=$PWD:$PATH HOME=$PWD XDG_CACHE_HOME=$PWD/.cache
as_user() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }
for scope in 1 3; do
	echo $scope >/proc/sys/kernel/yama/ptrace_scope
	as_user softib up
	as_user softib run -- %[1]s every_size_and_mtu
	as_user softib run -- %[1]s fork_with_memory_registered
	go="as_user softib run -- ./pingpong -p 1851$scope -n 10 -s 100000"
	pair 1851$scope "$go" "$go $(as_user softib addr node1)"
	echo "scope $scope" $(as_user softib status --json)
	as_user softib down
done
`

func TestYama(t *testing.T) {
	harness.Slow(t)
	program := compileCases(t)
	const megabytes = `": *\d{7,}`
	harness.InVM(t, fmt.Sprintf(yamaScript, filepath.Base(program)), program, harness.BuildGo(t, "./examples/pingpong")).
		Want("^scope 1 .*"+processVM+megabytes, "^scope 3 .*"+procMem+megabytes).
		Reject("^scope 1 .*" + procMem + megabytes)
}
