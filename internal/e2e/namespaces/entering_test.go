package namespaces

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestACommandInheritsWhatItWouldOutside(t *testing.T) {
	const show = `id -u; id -g; pwd; ulimit -Sn; umask; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; cat <&5`
	f := start(t)
	f.Shell.WriteFile("input", "from descriptor 5\n")
	prepared := f.Shell.WithWrapper("bash", "-c", `ulimit -Sn 300; umask 027; trap '' HUP; exec "$@" 5<input`, "-")
	outside := prepared.Run("sh", "-c", show).Want("from descriptor 5").Stdout
	inside := prepared.Run("softib", "run", "--fabric", f.Name, "--", "sh", "-c", show).Stdout
	if inside != outside {
		t.Errorf("on a node:\n%s\noutside:\n%s", inside, outside)
	}
}

func TestStatusesAndSignals(t *testing.T) {
	f := start(t)
	node := f.Node("node2")
	if err := os.Chmod(f.Shell.WriteFile("script", "hostname; exit 7\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]int{"./script": 7, "./missing": 127, "/etc/passwd": 126} {
		r := f.Shell.Try("softib", "run", "--fabric", f.Name, "--", command)
		if r.Status != want {
			t.Errorf("%s ended with status %d, want %d", command, r.Status, want)
		}
	}
	trapping := node.Start("sh", "-c", `trap 'echo caught; exit 0' TERM; echo ready; while :; do sleep 0.05; done`)
	trapping.AwaitOutput("ready")
	syscall.Kill(trapping.PID(), syscall.SIGTERM)
	trapping.Succeed().Want("caught")
}

func TestRunsNestFromNodeToNode(t *testing.T) {
	f := start(t)
	f.Node("node1").Run("sh", "-ec", `
		softib run -- hostname
		softib run --node node2 -- softib ssh 198.19.0.3 'hostname; softib ssh node4-ib0 ibstat -p'
		eval "$(softib env)"; echo "env $SOFTIB_NODE"
		softib run --namespaces --topology star:2 --node node2 -- ls /sys/class/infiniband /sys/class/net`).
		Want(`\Anode1\nnode3\n0x0002c90300000041\nenv node1\n`, `^softib0\n\n.*\neth0\nib0\nlo\n`)
	f.Try("env", "--node", "node2").Want(`no variable can move a process .* softib run --fabric \S+ --node node2 -- \$SHELL`).Reject("export")
	f.Node("node1").Try("setpriv", "--ambient-caps=-all", "softib", "run", "--node", "node2", "--", "hostname").
		Want("cannot enter the node: .* with the capabilities that softib run gave").Reject("^node")
}

func TestEachNodeIsAHostToAStaticProgram(t *testing.T) {
	f := start(t, "--adapter", "mlx4")
	describe := func(node string) harness.Result { return f.Node(node).Run(static(t), "describe").Reject("warning") }
	second := describe("node2").Want(`^hostname node2$`,
		`^interface lo `, `^interface eth0 up\S+running \[198\.19\.0\.2/16\]$`,
		`^interface ib0 up\S+running \[198\.18\.0\.2/20 fe80::202:c903:0:21/64\]$`, `^interface ib1 up\S+multicast \[198\.18\.16\.2/20`)
	if strings.Count(second.Stdout, "interface") != 4 {
		t.Errorf("node2 has other interfaces:\n%s", second.Stdout)
	}
	bootID := regexp.QuoteMeta(second.Find(`boot_id=[-0-9a-f]{36}$`)[0])
	describe("node2").Want(bootID)
	describe("node3").Reject(bootID)
	f.Shell.Run(static(t), "describe").Reject(bootID)

	f.Node("node2").Run(static(t), "lookup", "node2", "node5", "node5-ib0").
		Want(`^node2 \[198\.19\.0\.2\] node2`, `^node5 \[198\.19\.0\.5\] node5`, `^node5-ib0 \[198\.18\.0\.5\] node5-ib0`)
	f.Node("node2").Run("sh", "-ec", "getent hosts node5; cat /etc/hostname").Want(`^198\.19\.0\.5 +node5\nnode2$`)
	f.Node("node2").Run("ping", "-c", "1", "-w", "100", "node8") // which has had no program
}

func TestRunWarnsOfAGoProgramWithoutNamespaces(t *testing.T) {
	harness.Unprivileged(t).Run("softib", "run", "--private", "--", static(t), "describe").
		Want(`warning: .* a Go program that does not use softib's packages .* only with --namespaces`).Reject("interface ib0")
}

func TestRootKeepsEveryID(t *testing.T) {
	const show = "id -u; stat -c %u /etc/passwd"
	if os.Getuid() != 0 {
		start(t).Node("node1").Run("sh", "-c", show).Want(`^65534$`)
		return
	}
	harness.Start(t, "--namespaces").Node("node1").Run("sh", "-ec", show+"; setpriv --reuid 1234 --regid 1234 --groups 5 id -G").
		Want(`\A0\n0\n1234 5\n`)
}

func TestTheMemlockLimitIsThatOfASharedNode(t *testing.T) {
	for name, sh := range map[string]harness.Shell{"own user": harness.Machine(t), "ordinary user": harness.Unprivileged(t)} {
		isRefused := func(shape ...string) bool {
			// The server registers its buffer before it listens.
			node := sh.Up(append(shape, "--memlock")...).Node("node1").WithWrapper("prlimit", "--memlock=65536", "stdbuf", "-oL")
			server := node.Start(harness.Argv("ibv_rc_pingpong -s 1000000 -p %d", harness.FreePort(t))...)
			defer server.Kill()
			return server.AwaitOutput("Couldn't register MR|local address")[0] != "local address"
		}
		shared, own := isRefused(), isRefused("--namespaces")
		if shared != own {
			t.Errorf("%s: the registration is refused on a shared node: %v; with --namespaces: %v", name, shared, own)
		}
	}
}
