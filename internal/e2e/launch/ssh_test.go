package launch

import (
	"io"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestSSHFindsTheNode(t *testing.T) {
	f := harness.Unprivileged(t).Up()
	for _, args := range []string{
		"node3 hostname",
		"127.77.0.3 hostname",
		"me@NODE3 hostname",
		"-x -qT -p 22 -oBatchMode=yes -l me node3 -o StrictHostKeyChecking=no uname -n",
		"-- node3 uname -n",
		"node3 -- uname -n",
		"node3 softib ssh localhost hostname",
	} {
		wantOutput(t, f.Node("node1").Run(harness.Argv("softib ssh %s", args)...), "node3\n")
	}
	wantOutput(t, f.Shell.Run("softib", "ssh", "--fabric", f.Name, "node3", "hostname"), "node3\n")
	wantOutput(t, f.Shell.Run("softib", "--fabric="+f.Name, "ssh", "node3", "hostname"), "node3\n")
}

func TestSSHRunsAShellCommand(t *testing.T) {
	node := harness.Start(t).Node("node1").WithEnv("SHELL=/usr/sbin/nologin")
	// As with ssh, the words are joined and then split by the shell.
	r := node.Try("softib", "ssh", "node2", "echo", "'a", " b'", "$HOSTNAME; exit", "7").WantStatus(7)
	wantOutput(t, r, "a  b node2\n")

	for args, want := range map[string]string{"node2 cat": "hostname\n", "-n node2 cat": "", "node2": "node2\n"} {
		p := node.Start(harness.Argv("softib ssh %s", args)...)
		io.WriteString(p.Stdin, "hostname\n")
		wantOutput(t, p.Succeed(), want)
	}
}

func TestSSHsOwnFailures(t *testing.T) {
	node := harness.Start(t).Node("node1")
	for args, want := range map[string]string{
		"":                      "ssh needs a node",
		"node9 true":            `no node "node9"; its nodes are node1`,
		"127.77.9.9 true":       `no node "127.77.9.9"`,
		"-L 1:node1:2 node2 ls": "no option -L",
		"-Z node2 true":         "unknown shorthand flag: 'Z'",
		"-p":                    "needs an argument",
	} {
		node.Try(harness.Argv("softib ssh %s", args)...).WantStatus(255).Want(want)
	}
	node.Run("softib", "ssh", "--help").Want(`softib ssh \[SSH OPTIONS\] NODE`)
}

func TestNodeFaultsReachWhatSSHStarted(t *testing.T) {
	f := harness.Start(t)
	p := f.Node("node1").Start("sh", "-c", "softib ssh node2 'echo started; exec sleep 600'; echo ended on $(hostname)")
	p.AwaitOutput("started")
	f.Softib("node", "crash", "node2")
	p.Succeed().Want("ended on node1")
}

func TestTheEnclosingRunAnswersForWhatSSHStarted(t *testing.T) {
	f := harness.Start(t, "--fault", "fail,verb=alloc_pd,node=node2")
	r := f.Node("node1").Try("sh", "-c", "softib ssh node2 'ibv_rc_pingpong 2>/dev/null; true'; false")
	r.Want(`^softib: refused: node2 .*ibv_rc_pingpong`)
}

func TestACopiedEnvironmentDoesNotMoveAProgram(t *testing.T) {
	f := harness.Start(t)
	copier := harness.CompileC(t, "testdata/copier.c")
	const where = `echo $SOFTIB_NODE $HOSTNAME $(hostname) $(cat /sys/class/infiniband/softib0/ports/1/lid) $GREETING`
	node := f.Node("node1").WithEnv("WHERE=" + where)
	for _, agent := range []string{"softib ssh node2", "softib run --node node2 -- sh -c"} {
		script := `GREETING=hello env -0 >copy; ` + agent + ` 'xargs -0 -a copy ` + copier + ` "$WHERE"'`
		r := node.Run("sh", "-c", script)
		if strings.Count(r.Stdout, ": node2 node2 node2 0x2 hello\n") != 12 {
			t.Errorf("want each function to start its command on node2: %v", r)
		}
	}
	// softib's own commands still move it.
	const moves = `softib run --node node3 -- hostname; eval "$(softib env --node node4)"; hostname`
	wantOutput(t, node.Run("softib", "ssh", "node2", moves), "node3\nnode4\n")
	f.Shell.WriteFile("node5.sh", f.Softib("env", "--node", "node5").Stdout)
	wantOutput(t, node.Run("sh", "-c", ". ./node5.sh; hostname"), "node5\n")
}
