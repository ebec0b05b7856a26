package models

import (
	"cmp"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A program is a stock server and client. $A stands for the server's address.
type program struct {
	server string
	client string // if empty, it is called as the pingpongs are
	port   int    // of rdma_cm, if it has a client
	want   string // in the client's output
	bytes  uint64 // the least that it moves
	inline bool   // it cannot do without inline data
	// checksData marks those that compare what arrives with what was sent.
	checksData bool
}

// The pingpongs post few receives for their iterations, so that every ring goes round many times.
const (
	laps     = " -r 20 -n 200"
	iterated = `^200 iters in`
	figures  = `^ \d+ +100 `
)

var verbsPrograms = []program{
	{server: "ibv_rc_pingpong -c -e -s 8192" + laps, want: iterated, bytes: 400 * 8192, checksData: true},
	{server: "ibv_rc_pingpong -s 20" + laps, want: iterated, bytes: 400 * 20}, // inline, where the model has it
	{server: "ibv_uc_pingpong -c" + laps, want: iterated, bytes: 400 * 4096, checksData: true},
	{server: "ibv_ud_pingpong -c -e -s 1024" + laps, want: iterated, bytes: 400 * 1024, checksData: true},
	{server: "ibv_srq_pingpong -c -q 4" + laps, want: iterated, bytes: 400 * 4096},
}

var perftestPrograms = []program{
	{server: "ib_write_bw -F -n 100 -s 65536", want: figures, bytes: 100 << 16},
	{server: "ib_send_bw -F -n 100 -s 200 -I 200", want: figures, bytes: 100 * 200, inline: true},
	{server: "ib_send_lat -F -n 100 -s 1000 -I 0", want: figures, bytes: 200 * 1000},
	{server: "ib_read_bw -F -n 100 -s 65536", want: figures, bytes: 100 << 16},
	{server: "ib_atomic_bw -F -n 100", want: figures},
}

var connectionPrograms = []program{
	{server: "rping -s -C 3 -V -S 5000", client: "rping -c -a $A -C 3 -v -V -S 5000", port: 7174,
		want: "ping data: rdma-ping-2: ", bytes: 6 * 5000, checksData: true},
	{server: "ucmatose -c 4", client: "ucmatose -s $A -c 4", port: 7471, want: "return status 0", bytes: 8000},
	{server: "udaddy -c 2", client: "udaddy -s $A -c 2", port: 7174, want: "return status 0", bytes: 4000},
	{server: "rdma_server", client: "rdma_client -s $A", port: 7471, want: "rdma_client: end 0", bytes: 32},
	{server: "rstream -S 4096 -C 10 -I 1 -T v -T b", client: "rstream -s $A -S 4096 -C 10 -I 1 -T v -T b", port: 7471,
		want: "custom +4k", bytes: 20 << 12},
}

// An end is a node and its model.
type end struct {
	node  string
	model harness.Model
}

// run runs the program from the directory bin, or with none from PATH.
func (p program) run(r rig, bin string, server, client end) {
	r.t.Helper()
	if p.inline && !(server.model.Inline && client.model.Inline) {
		return
	}
	serve, call := strings.Fields(bin+p.server), strings.Fields(bin+strings.ReplaceAll(cmp.Or(p.client, p.server), "$A", r.Addr(server.node)))
	r.WantBytes(p.bytes, func() {
		var served, called harness.Result
		if p.client == "" {
			served, called = r.Pair(server.node, client.node).Run(serve...)
		} else {
			process := r.Serve(server.node, p.port, serve...)
			called = r.Node(client.node).Run(call...)
			served = process.Succeed()
		}
		served.Reject("invalid data", "mismatch")
		called.Want(p.want).Reject("invalid data", "mismatch")
	})
	r.wantServed(server.node, serve[0], server.model)
	r.wantServed(client.node, call[0], client.model)
}

// onEachModel runs a test on a fabric of each model, for one link layer or for all that the model has.
func onEachModel(t *testing.T, allLayers bool, test func(r rig, layer string, server, client end)) {
	for _, model := range harness.Models {
		for _, layer := range model.LinkLayers {
			if allLayers || layer == "ib" {
				t.Run(model.Name+"/"+layer, func(t *testing.T) {
					test(startRig(t, "--adapter", model.Name, "--link-layer", layer), layer, end{"node1", model}, end{"node2", model})
				})
			}
		}
	}
}

func TestPingpongs(t *testing.T) {
	onEachModel(t, true, func(r rig, layer string, server, client end) {
		for _, p := range verbsPrograms {
			if layer == "roce" {
				p.server += " -g " + server.model.IPv4GID
			}
			p.run(r, "", server, client)
		}
	})
}

func TestPingpongsOfNewestRDMACore(t *testing.T) {
	harness.Slow(t)
	bin := harness.NewRDMACore(t) + "/bin/"
	onEachModel(t, false, func(r rig, _ string, server, client end) {
		for _, p := range verbsPrograms {
			p.run(r, bin, server, client)
		}
		r.Node(server.node).Run(bin+"ibv_devinfo", "-v")
		r.Softib("why").Reject(`^\S+ refusal `) // the library probes for methods that are newer than softib's
	})
}

func TestPerftest(t *testing.T) {
	harness.Slow(t)
	onEachModel(t, false, func(r rig, _ string, server, client end) {
		for _, p := range perftestPrograms {
			p.run(r, "", server, client)
		}
	})
}

func TestConnectionPrograms(t *testing.T) {
	onEachModel(t, true, func(r rig, _ string, server, client end) {
		for _, p := range connectionPrograms {
			p.run(r, "", server, client)
		}
	})
}

func TestMckey(t *testing.T) {
	harness.Slow(t)
	for _, model := range harness.Models {
		t.Run(model.Name, func(t *testing.T) {
			t.Parallel() // mckey sleeps for 3 s
			r := startRig(t, "--adapter", model.Name)
			r.Mckey("node1", "node2", "node3")
			r.wantServed("node1", "mckey", model)
			r.wantServed("node2", "mckey", model)
		})
	}
}
