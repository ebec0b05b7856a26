package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/process"
)

// sleeper is a command that prints a name and its id, and stays.
func sleeper(name string) string { return fmt.Sprintf(`sh -c 'echo %s $$; exec sleep 1000'`, name) }

// A family is the processes that a test has started, by the names that they have printed.
type family map[string]process.Process

func (all family) add(t *testing.T, p *harness.Process, names ...string) {
	for _, name := range names {
		pid, _ := strconv.Atoi(p.AwaitOutput(`^` + name + ` (\d+)\n`)[1])
		all[name], _ = process.Lookup(pid)
		t.Cleanup(func() { all[name].Signal(syscall.SIGKILL) })
	}
}

func (all family) want(t *testing.T, state string) {
	t.Helper()
	for name, p := range all {
		harness.Eventually(t, name+" is "+state, func() bool { return stateOf(p) == state })
	}
}

func stateOf(p process.Process) string {
	now, alive := process.Lookup(p.PID)
	switch {
	case !alive || !now.Is(p):
		return "gone"
	case now.IsStopped():
		return "stopped"
	}
	return "running"
}

func TestFaultsReachEveryProcessOfTheNode(t *testing.T) {
	for name, shape := range map[string][]string{"default": nil, "namespaces": {"--namespaces"}} {
		t.Run(name, func(t *testing.T) { faultEveryProcess(t, shape) })
	}
}

func faultEveryProcess(t *testing.T, shape []string) {
	user := harness.Unprivileged(t)
	f, other := user.Up(shape...), user.Up()
	on, off := family{}, family{}
	on.add(t, f.Node("node2").Start("sh", "-c", sleeper("plain")), "plain")
	on.add(t, f.Node("node2").Start("sh", "-c", `echo static $$; exec "$0"`, withoutShim(t)), "static")
	// Its run ends, and it has neither an environment, a session nor a parent of softib's.
	on.add(t, f.Node("node2").Start("sh", "-c", `env -i setsid sleep 1000 <&- >&- 2>&- & echo daemon $!`), "daemon")
	on.add(t, f.Node("node3").Start("softib", "ssh", "node2", sleeper("login")), "login")
	if shape == nil {
		on.add(t, f.Shell.Start("sh", "-c", `eval "$(softib env --fabric $0 --node node2)"; `+sleeper("variables"), f.Name), "variables")
	}
	launcher := f.Node("node2").Start("sh", "-c",
		"echo launcher $$; softib run --node node3 -- "+sleeper("nested")+" & softib ssh node3 \"$0\" & wait", sleeper("remote"))
	on.add(t, launcher, "launcher")
	off.add(t, launcher, "nested", "remote")
	off.add(t, f.Node("node1").Start("sh", "-c", sleeper("neighbour")), "neighbour")
	off.add(t, other.Node("node2").Start("sh", "-c", sleeper("namesake")), "namesake")
	off.add(t, user.Start("sh", "-c", sleeper("outsider")), "outsider")

	for _, step := range []struct{ command, state string }{
		{"node freeze node2", "stopped"},
		{"node restore node2", "running"},
		{"fault add freeze,node=node2", "stopped"},
		{"node isolate node2", "running"},
		{"node restore node2", "running"},
	} {
		f.Softib(strings.Fields(step.command)...).Reject("warning")
		on.want(t, step.state)
		off.want(t, "running")
	}
	f.Node("node2").Run("softib", "node", "crash", "node2").Reject("keeps running")
	on.want(t, "gone")
	off.want(t, "running")
}

func TestTheGuardEndsWithTheLastFault(t *testing.T) {
	f := harness.Start(t)
	f.Node("node2").Start("sh", "-c", sleeper("ready")).AwaitOutput("ready")
	daemon := f.DaemonPID()
	hasChild := func() bool {
		all, _ := procfs.AllProcs()
		return slices.ContainsFunc(all, func(proc procfs.Proc) bool {
			p, alive := process.Lookup(proc.PID)
			return alive && p.Parent == daemon
		})
	}
	for _, action := range []string{"freeze", "restore", "isolate", "restore"} {
		f.Softib("node", action, "node2")
		if hasChild() != (action != "restore") {
			t.Errorf("after %s, whether the daemon has a guard: %v", action, hasChild())
		}
	}
}

func TestABriefCrashByRuleStillKills(t *testing.T) {
	f := harness.Start(t)
	p := f.Node("node2").Start("sh", "-c", sleeper("ready"))
	p.AwaitOutput("ready")
	f.Softib("fault", "add", "crash,node=node2,after=1ms,for=1ms")
	p.Wait().WantStatus(128 + 9)
}

func TestSSHFailsWhereANodeCannotBeReached(t *testing.T) {
	f := harness.Start(t)
	ssh := func(from, to string) harness.Result { return f.Node(from).Try("softib", "ssh", to, "true") }
	for action, state := range map[string]string{"crash": "crashed", "freeze": "frozen", "isolate": "isolated"} {
		f.Softib("node", action, "node2")
		ssh("node1", "node2").WantStatus(255).Want("node2 cannot be reached.* is " + state)
	}
	f.Softib("node", "isolate", "node2")
	ssh("node2", "node1").WantStatus(255)
	ssh("node2", "node2").WantStatus(0)
	f.Shell.Run("softib", "ssh", "--fabric", f.Name, "node2", "true")
	f.Softib("node", "restore", "node2")
	ssh("node1", "node2").WantStatus(0)
}

func TestAScriptOutlastsTheNodeThatItDidNotChoose(t *testing.T) {
	const script = `
		mkfifo ready commands; exec 4<>ready
		softib run --node node1 -- sh -c 'echo >ready; exec sleep 1000' & named=$!; read -u 4
		softib run -- sh -c 'echo >ready; exec sleep 1000' & unnamed=$!; read -u 4
		"$0" <commands >ready & server=$!
		exec 3>commands; echo serve tcp 127.0.0.1 0 >&3; read -u 4
		sleep 1000 & helper=$!
		softib node crash node1 | cat
		for pid in $named $unnamed $server; do wait $pid; echo $?; done
		kill $helper; wait $helper; echo $?`
	run(t, "--private", "bash", "-c", script, withShim(t)).WantStatus(0).Want(`\A137\n137\n137\n143\n`)

	// A command that directs nothing is a program of the first node.
	run(t, "--fault crash,node=node1,after=10ms,for=1ms,every=50ms", "sleep", "1000").WantStatus(128 + 9)
}
