package launch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const bootID = "/proc/sys/kernel/random/boot_id"

func wantOutput(t *testing.T, r harness.Result, want string) {
	t.Helper()
	if r.Stdout != want || r.Stderr != "" {
		t.Errorf("want only the output %q: %v", want, r)
	}
}

func TestEachNodeHasItsOwnIdentity(t *testing.T) {
	f := harness.Unprivileged(t).Up("--topology", "star:2")
	other := harness.Start(t, "--topology", "star:2")
	const names = "hostname; uname -n; cat /etc/hostname /proc/sys/kernel/hostname; printenv HOSTNAME; hostname -f"
	wantOutput(t, f.Node("node2").Run("sh", "-c", names), strings.Repeat("node2\n", 6))

	seen := map[string]bool{}
	for _, host := range []harness.Shell{f.Shell, f.Node("node1"), f.Node("node2"), other.Node("node1")} {
		id := host.Run("cat", bootID).Want(`\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\n\z`).Stdout
		wantOutput(t, host.Run("cat", bootID), id)
		if seen[id] {
			t.Errorf("two hosts have the boot id %s", id)
		}
		seen[id] = true
	}
	wantOutput(t, f.Node("node1").Run("hostid"), "4d7f0100\n")

	f.Softib("node", "crash", "node2")
	f.Softib("node", "restore", "node2")
	if seen[f.Node("node2").Run("cat", bootID).Stdout] {
		t.Error("the boot id has outlasted a crash")
	}
}

func TestAskingForNamesDoesNotUseTheDaemon(t *testing.T) {
	node := harness.Start(t).Node("node2").WithWrapper("env", "SOFTIB_SOCKET=/nowhere")
	wantOutput(t, node.Run("sh", "-c", "hostname -i; cat /etc/hostname"), "127.77.0.2\nnode2\n")
}

func TestNamesResolveBothWays(t *testing.T) {
	sh := harness.Machine(t)
	topology := sh.WriteFile("cluster.yaml", `{version: 1, hosts: [login, gpu7.example.org], switches: s, cables: ["login s", "gpu7.example.org s"]}`)
	f := sh.Up("--topology", topology)
	program := harness.CompileC(t, "testdata/names.c", "-O1", "-D_FORTIFY_SOURCE=2")
	node := f.Node("login")
	node.Run(program, "login", "gpu7.example.org", "gpu7", f.Addr("gpu7"))

	const line = `^127\.77\.0\.2 +gpu7\.example\.org gpu7$`
	for _, key := range []string{"gpu7", "GPU7.example.org.", "127.77.0.2"} {
		node.Run("getent", "hosts", key).Want(line)
	}
	node.Run("getent", "hosts").Want(`^127\.77\.0\.1 +login$`, line, `localhost`)
}

func TestEveryPortsAddressLeadsToItsNode(t *testing.T) {
	f := harness.Start(t, "--adapter", "mlx4")
	f.Node("node1").Run("getent", "hosts", "127.77.0.3", "127.77.0.4").Want(`\A127\.77\.0\.3 +node2\n127\.77\.0\.4 +node2\n\z`)
	f.Node("node1").Run("getent", "hosts", "node2").Want(`\A` + f.Addr("node2") + ` +node2\n\z`)
}

// oddNames is a topology whose hosts are called as in real clusters' files, but not as a host may be.
func oddNames() string {
	descriptions := []string{"localhost HCA-1", "localhost HCA-1", "dgx_07 mlx5_0", "42 HCA-1", "", "rack#3/$(x) HCA-1"}
	var ports, adapters string
	for i, description := range descriptions {
		ports += fmt.Sprintf("[%d] \"H-%016x\"[1]\n", i+1, (i+1)<<8)
		adapters += fmt.Sprintf("\ncaguid=%#[1]x\nCa 1 \"H-%016[1]x\" # %[2]q\n[1] \"S-00000000000000aa\"[%[3]d]\n", (i+1)<<8, description, i+1)
	}
	return "switchguid=0xaa\nSwitch 8 \"S-00000000000000aa\" # \"leaf\"\n" + ports + adapters
}

func TestNodesWithOddNamesGetValidHostNames(t *testing.T) {
	sh := harness.Machine(t)
	f := sh.Up("--topology", sh.WriteFile("odd.topo", oddNames()))
	want := []string{"node-localhost", "node-0x0000000000000200", "dgx-07", "node-42", "node-0x0000000000000500", "rack-3-x"}
	wantOutput(t, f.Softib("hosts"), strings.Join(want, "\n")+"\n")
	var status struct {
		Nodes []struct{ Name, Hostname string }
	}
	f.Status(&status)
	for i, node := range status.Nodes {
		script := fmt.Sprintf("hostname; hostname -i; softib ssh %s printenv SOFTIB_NODE", node.Hostname)
		wantOutput(t, f.Node(node.Name).Run("sh", "-c", script), fmt.Sprintf("%s\n127.77.0.%d\n%s\n", want[i], i+1, node.Name))
	}
	f.Node("42").Run("getent", "hosts", "dgx_07").Want(`^127\.77\.0\.3 +dgx-07 dgx_07$`)
	f.Node("42").Run("getent", "ahostsv4", "localhost").Want(`^127\.0\.0\.1 `).Reject(`127\.77`)

	// The other commands take what softib hosts prints.
	f.Softib("node", "isolate", "dgx-07")
	f.Softib("link", "down", "node-42:1")
	f.Softib("status").Want(`^dgx_07 +softib0/1 +DOWN`, `^42 +softib0/1 +DOWN`)
}

func TestLocalhostStillReachesAnotherNode(t *testing.T) {
	f := harness.Start(t)
	port := harness.FreePort(t)
	pingpong := harness.Argv("ibv_rc_pingpong -c -n 10 -p %d", port)
	f.WantLinkBytes(2*10*4096, func() {
		server := f.Node("node1").Start(pingpong...)
		server.AwaitListening(port)
		f.Node("node2").Run(append(pingpong, "localhost")...)
		server.Succeed()
	})
}

func TestRDMACMTakesANodesName(t *testing.T) {
	f := harness.Start(t)
	f.WantLinkBytes(2*3*1000, func() {
		server := f.Serve("node1", 7174, harness.Argv("rping -s -a node1 -C 3 -S 1000 -V")...)
		f.Node("node2").Run(harness.Argv("rping -c -a node1 -C 3 -S 1000 -V")...)
		server.Wait()
	})
}
