package faults

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestWaitSeesOnlyItsOwnNodesListeners(t *testing.T) {
	harness.Require(t, "rping", "ibv_rc_pingpong")
	etcd := harness.Etcd(t) + "/bin/etcd" // a static Go program
	onEachKindOfNode(t, func(t *testing.T, f *harness.Fabric) {
		for _, server := range []string{
			"rping -s -p %d",
			"ibv_rc_pingpong -p %d",
			etcd + " --listen-peer-urls http://127.0.0.1:0 --listen-client-urls http://0.0.0.0:%d --advertise-client-urls http://127.0.0.1:%[1]d",
		} {
			port := harness.FreePort(t)
			on := func(node string) string { return fmt.Sprint(node, ":", port) }
			f.Try("wait", "--timeout", "20ms", on("node2")).WantStatus(1).Want(fmt.Sprint("nothing on node2 listens on port ", port))
			waiter := f.Shell.Start(harness.Softib(t), "wait", "--fabric", f.Name, "--timeout", "0", on("node2"))
			p := f.Node("node2").Start(harness.Argv(server, port)...)
			waiter.Succeed()
			f.Softib("wait", on(f.Addr("node2")))
			f.Try("wait", "--timeout", "20ms", on("node1")).WantStatus(1)
			if p.Exited() {
				t.Errorf("the server has ended: %v", p.Wait())
			}
			p.Kill()
		}
	})
}

func TestWaitOutlastsTheStartOfTheFabric(t *testing.T) {
	harness.Require(t, "rping")
	f := harness.Start(t)
	f.Softib("down")
	f.Try("wait", "--timeout", "20ms", "node1:7000").WantStatus(1).Want("gave up after 20ms: fabric .* is not running")
	waiter := f.Shell.Start(harness.Softib(t), "wait", "--fabric", f.Name, "node1:7000")
	f.Node("node1").Start("rping", "-s", "-p", "7000")
	waiter.Succeed()
	f.Node("node2").Run(rpingClient(f, "node1", 7000)...)
}

func TestWaitNamesItsMistakes(t *testing.T) {
	f := harness.Start(t)
	for args, said := range map[string]string{
		"node1":                  "not a node and a port",
		":80":                    "not a node and a port",
		"node1:0":                "not a node and a port",
		"node1:65536":            "not a node and a port",
		"node9:80":               `no node "node9"`,
		"node1:80 --timeout=-1s": "cannot be negative",
	} {
		f.Try(strings.Fields("wait " + args)...).WantStatus(1).Want(said)
	}
}

// A logEntry has the fields of softib why --json, under the names that the manual gives.
type logEntry struct {
	Serial, PID, Count              int
	Time, Kind, Node, Program, Text string
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

func TestWhyAndFaultListPrintJSON(t *testing.T) {
	harness.Require(t, "ibv_devinfo")
	f := harness.Start(t, "--seed", "7")
	f.Softib("why", "--json").Want(`^\[\]$`)
	f.Softib("fault", "list", "--json").Want(`"rules": \[\]`)
	const rule = "fail,verb=open_device,node=node2"
	f.Softib("fault", "add", rule)
	f.Node("node2").Try("ibv_devinfo")

	entries := decode[[]logEntry](t, f.Softib("why", "--json").Stdout)
	if len(entries) != 1 {
		t.Fatalf("got %+v, want one entry", entries)
	}
	e := entries[0]
	if e.Kind != "refusal" || e.Node != "node2" || e.Program != "ibv_devinfo" || !strings.Contains(e.Text, rule) ||
		e.Serial == 0 || e.PID == 0 || e.Count == 0 || e.Time == "" {
		t.Errorf("the entry is %+v", e)
	}

	type status struct {
		ID, Matched, Fired int
		Rule               string
	}
	list := decode[struct {
		Seed  int
		Rules []status
	}](t, f.Softib("fault", "list", "--json").Stdout)
	if list.Seed != 7 || len(list.Rules) != 1 || list.Rules[0] != (status{1, e.Count, e.Count, rule}) {
		t.Errorf("the list is %+v, and the entry came %d times", list, e.Count)
	}
}

func TestWhyFollowsToTheFabricsEnd(t *testing.T) {
	f := harness.Start(t)
	f.Softib("fault", "add", "partition,node=node1")
	asText := f.Shell.Start(harness.Softib(t), "why", "--fabric", f.Name, "-f")
	asJSON := f.Shell.Start(harness.Softib(t), "why", "--fabric", f.Name, "--follow", "--json")
	for _, follower := range []*harness.Process{asText, asJSON} {
		follower.AwaitOutput("partition,node=node1")
		follower.Signal(syscall.SIGSTOP) // so that it learns of the next entry only after the end
	}
	f.Softib("fault", "add", "partition,node=node2")
	f.Softib("down")
	asText.Signal(syscall.SIGCONT)
	asJSON.Signal(syscall.SIGCONT)
	asText.Succeed().Want(`\A.* event .*partition,node=node1\n.* event .*partition,node=node2\n\z`)
	var serials []int
	for line := range strings.Lines(asJSON.Succeed().Stdout) {
		serials = append(serials, decode[logEntry](t, line).Serial)
	}
	if !slices.Equal(serials, []int{1, 2}) {
		t.Errorf("the entries' serials are %v", serials)
	}
}

func TestWhyFollowPrintsWhatAnEndedFabricRecorded(t *testing.T) {
	f := harness.Start(t)
	f.Softib("down")
	f.Try("why", "--follow").WantStatus(1).Want("not running")
	f.Node("node1").Run("softib", "fault", "add", "partition,node=node2")
	var r harness.Result
	harness.Eventually(t, "the fabric has ended and left its log", func() bool {
		r = f.Try("why", "--follow", "--json")
		return r.Has("has ended; this is what it recorded")
	})
	r.WantStatus(0).Want(`^\{.*partition,node=node2.*\}$`)
}
