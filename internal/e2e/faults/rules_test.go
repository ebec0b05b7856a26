// Package faults tests fault rules with real programs.
package faults

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func victim(t *testing.T) string {
	return harness.CompileC(t, "testdata/victim.c", "-libverbs", "-lrdmacm", "-libumad")
}

func run(t *testing.T, flags string, argv ...string) harness.Result {
	return harness.Machine(t).Try(append(harness.Argv("%s run %s --", harness.Softib(t), flags), argv...)...)
}

func proceed(p *harness.Process) harness.Result {
	_, _ = io.WriteString(p.Stdin, "\n") // if it has ended, Succeed tells
	return p.Succeed().Want("^passed$")
}

func onEachModel(t *testing.T, test func(t *testing.T, model string)) {
	for _, model := range []string{"soft", "mlx4", "mlx5"} {
		t.Run(model, func(t *testing.T) { test(t, model) })
	}
}

func TestOneRuleDoesIt(t *testing.T) {
	for rule, c := range map[string]struct{ part, want string }{
		"fail,verb=reg_mr,nth=3,errno=ENOMEM":     {"registrations", "registered\nregistered\nCannot allocate memory\nregistered\n"},
		"fail,verb=open_device,nth=1,errno=EBUSY": {"reopen", "passed"},
		"complete,status=rem_op_err,nth=2":        {"writes", `(?s)status 0\nstatus 11\nstatus 5\n.*softib: node1 qp 0x\w+ \(victim\S*, pid \d+\): WRITE of 0 bytes failed with status 11 \(IBV_WC_REM_OP_ERR\): the fault rule`},
		"drop,after=2":                            {"writes", `(?s)status 0\nstatus 12\n.*the fault rule drop,after=2 dropped a packet within node1 port 1`},
	} {
		onEachModel(t, func(t *testing.T, model string) {
			run(t, "--adapter "+model+" --fault "+rule, victim(t), c.part).WantStatus(0).Want(c.want).Reject("seed")
		})
	}
}

func TestRunJudgesItsRulesAfterItsFabricHasEnded(t *testing.T) {
	const rule = "--fault fail,verb=alloc_pd"
	run(t, rule, "softib", "down").WantStatus(125).Want(`alloc_pd never fired`)
	run(t, rule, "sh", "-c", `"$0" writes; softib down`, victim(t)).WantStatus(0)
	const kill = `kill -9 $(softib status --json | sed -n 's/^  "pid": \([0-9]*\),$/\1/p')`
	run(t, rule, "sh", "-c", kill).WantStatus(125).Want(`--fault cannot be checked`)
}

func TestRunJudgesItsRules(t *testing.T) {
	run(t, "--seed 5 --fault fail,verb=reg_mr,nth=9", victim(t), "registrations").WantStatus(125).
		Want(`nth=9 never fired: it picked none of the 4`, `--seed 5 makes`)
	run(t, "--fault drop", "sh", "-c", "exit 3").WantStatus(3).Want(`drop never fired: nothing matched`, `--seed \d+ makes`)
	run(t, "--fault fail,verb=alloc_pd", victim(t), "writes").WantStatus(1).Want(`refused: .*made ibv_alloc_pd fail with ENOMEM`, `--seed \d+`)
	nested := run(t, "--fault drop", "sh", "-c", "softib run --node node2 -- false")
	if strings.Count(nested.Stderr, "makes the same choices") != 1 {
		t.Errorf("a run and the run inside it should give the seed once:\n%s", nested.Stderr)
	}
	run(t, "--fault drop,rat=0.1", "true").WantStatus(125).Want(`did you mean "rate"`)

	const lab = "version: 1\nhosts: [a, b]\ncables: [a b]\nfaults:\n  - fail,verb=reg_mr,nth=2\n  - %s\n"
	file := harness.Machine(t).WriteFile("lab.yaml", fmt.Sprintf(lab, "hold,node=b"))
	run(t, "--topology "+file, victim(t), "registrations").WantStatus(125).Want("registered\nCannot allocate", "hold,node=b never fired")
	file = harness.Machine(t).WriteFile("lab.yaml", fmt.Sprintf(lab, "hlod"))
	run(t, "--topology "+file, "true").WantStatus(125).Want(`lab.yaml:6: .*did you mean "hold"`)
}

func TestRulesOfARunningFabric(t *testing.T) { onEachModel(t, changeRules) }

func changeRules(t *testing.T, model string) {
	f := harness.Start(t, "--adapter", model, "--seed", "9", "--fault", "hold,nth=1")
	late := f.Node("node1").Start(victim(t), "late")
	late.AwaitOutput("ready")
	f.Softib("fault", "add", "drop,node=node7").Want(`^2$`)
	f.Softib("fault", "list").Want(`seed 9`, `^1 +1 +1 +hold,nth=1$`, `^2 +0 +0 +drop,node=node7$`)
	f.Softib("fault", "clear", "1")
	proceed(late)

	// A run's rule ends with the run.
	f.Shell.Run(harness.Softib(t), "run", "--fabric", f.Name, "--fault", "fail,verb=reg_mr", "--", victim(t), "registrations").Reject("registered")
	harness.Eventually(t, "the rule has gone", func() bool { return !strings.Contains(f.Softib("fault", "list").Stdout, "reg_mr") })

	waiter := f.Node("node1").Start(victim(t), "spurious")
	waiter.AwaitOutput("ready")
	f.Softib("fault", "add", "event,type=comp")
	proceed(waiter)
	f.Softib("fault", "clear")
	f.Softib("fault", "list").Reject("drop|event")
}

func TestLostManagementPacketsAreSentAgain(t *testing.T) {
	harness.Slow(t)
	f := harness.Start(t, "--fault", "drop,class=sa,nth=1", "--fault", "drop,class=cm,nth=3")
	server := f.Serve("node1", 7471, "rdma_server")
	f.Node("node2").Run("rdma_client", "-s", f.Addr("node1")).Want("end 0")
	server.Succeed()
	f.Softib("fault", "list").Want(` 1 +drop,class=sa`, ` 1 +drop,class=cm`)
}

func TestDeviceRemoval(t *testing.T) { onEachModel(t, removeDevice) }

func removeDevice(t *testing.T, model string) {
	f := harness.Start(t, "--adapter", model)
	node := f.Node("node2").WithEnv("ADDRESS="+f.Addr("node2"), "MODEL="+model)
	verbs, cm, umad := node.Start(victim(t), "verbs_removal"), node.Start(victim(t), "cm_removal"), node.Start(victim(t), "umad_removal")
	for _, p := range []*harness.Process{verbs, cm, umad} {
		p.AwaitOutput("ready")
	}
	f.Softib("fault", "add", "event,type=device_removal,node=node2")
	proceed(cm)
	proceed(umad)
	verbs.AwaitOutput("removed\n")
	node.Run("ls", "/sys/class/infiniband_verbs", "/dev/infiniband").Reject("uverbs0|umad0")
	f.Softib("node", "restore", "node2")
	proceed(verbs).Want("status 0", `softib: node2 \(victim\S*, pid \d+\): IBV_EVENT_DEVICE_FATAL: (softib|mlx5_)0 is gone`)
}

func TestCrashAndFreeze(t *testing.T) {
	f := harness.Start(t)
	start := func() (server, client *harness.Process) {
		before := f.Bytes()
		server, client = f.Pair("node2", "node1").Start("ibv_rc_pingpong", "-e", "-n", "1000000000")
		client.Await("traffic flows", func() bool { return f.Bytes() > before })
		return server, client
	}
	probe := func() harness.Result { return f.Node("node3").Try("smpquery", "-t", "50", "nodeinfo", "2") }

	server, _ := start()
	f.Softib("node", "crash", "node2")
	server.Wait().WantStatus(128 + 9)
	f.Node("node2").Try("ibv_devinfo").WantStatus(255)
	f.Softib("node", "restore", "node2")
	f.Node("node2").Run("ibv_devinfo").Want("PORT_ACTIVE")

	sleeper := f.Node("node2").Start("sh", "-c", `echo pid $$; exec "$0" spurious`, victim(t))
	pid := sleeper.AwaitOutput(`pid (\d+)\nready`)[1]
	isStopped := func() bool {
		stat, _ := os.ReadFile(filepath.Join("/proc", pid, "stat"))
		return strings.Contains(string(stat), ") T ")
	}
	f.Softib("node", "freeze", "node2")
	sleeper.Await("the program is stopped", isStopped)
	probe().Reject("Node info")
	f.Softib("why").Want("node2 is frozen")
	f.Softib("node", "restore", "node2")
	sleeper.Await("the program goes on", func() bool { return !isStopped() })
	f.Node("node3").Run("smpquery", "nodeinfo", "2").Want("Node info")
}

func TestCutNodeRefusesTCP(t *testing.T) {
	f := harness.Start(t)
	port := harness.FreePort(t)
	for _, node := range []string{"node1", "node2"} {
		listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", f.Addr(node), port))
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
	}
	connect := func(from, to string) harness.Result {
		return f.Node(from).WithEnv("LC_ALL=C").Try("bash", "-c", fmt.Sprintf("exec 3<>/dev/tcp/%s/%d && echo connected", f.Addr(to), port))
	}
	for cut, mend := range map[string]string{"node isolate node2": "node restore node2", "link down node2:1": "link up node2:1"} {
		f.Softib(strings.Fields(cut)...)
		connect("node1", "node2").Want("Connection refused")
		connect("node2", "node1").Want("Network is unreachable")
		connect("node2", "node2").Want("connected")
		connect("node3", "node1").Want("connected")
		f.Softib(strings.Fields(mend)...)
		connect("node1", "node2").Want("connected")
	}
}

func TestCaptureSaysWhichRule(t *testing.T) {
	harness.Require(t, "tshark")
	file := filepath.Join(harness.TempDir(t), "lossy.pcapng")
	run(t, "--fault drop,nth=1 --fault corrupt,nth=3 --capture "+file, victim(t), "writes").WantStatus(0)
	harness.Machine(t).Run("tshark", "-r", file, "-T", "fields", "-e", "frame.number", "-e", "frame.comment").
		Want(`^1\tdropped: the fault rule drop,nth=1 dropped`, `^2\t$`, `^4\tdropped: the fault rule corrupt,nth=3 corrupted .* for its CRC`)
}
