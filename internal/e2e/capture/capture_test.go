// Package capture tests captures of stock programs, with tshark as the judge.
package capture

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// dissect returns one line for each frame: its comment, its summary, and any complaint of tshark's.
func dissect(sh harness.Shell, file string) harness.Result {
	return sh.Run("tshark", "-n", "-r", file, "-T", "fields", "-e", "frame.comment", "-e", "_ws.col.Info", "-e", "_ws.malformed", "-e", "_ws.expert.message")
}

func wantCount(t *testing.T, r harness.Result, pattern string, want int) {
	t.Helper()
	if got := len(regexp.MustCompile(pattern).FindAllString(r.Stdout, -1)); got != want {
		t.Errorf("%d frames match %q, want %d", got, pattern, want)
	}
}

func rping(f *harness.Fabric) {
	addr := f.Addr("node1")
	server := f.Serve("node1", 7174, "rping", "-s", "-a", addr, "-C", "1", "-V")
	f.Node("node2").Run("rping", "-c", "-a", addr, "-C", "1", "-V")
	server.Succeed()
}

func TestWiresharkDecodesEveryKindOfTraffic(t *testing.T) {
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			t.Parallel()
			f := harness.Start(t, "--link-layer", layer, "--capture", "all.pcapng")
			gid := map[string]string{"ib": "", "roce": "-g 1"}[layer]
			f.Pair("node1", "node2").Run(harness.Argv("ibv_rc_pingpong -e -s 2501 -m 1024 -n 3 %s", gid)...)
			f.Pair("node1", "node1").Run(harness.Argv("ibv_uc_pingpong -e -s 2501 -m 1024 -n 2 -g 0")...)
			f.Pair("node1", "node2").Run(harness.Argv("ibv_ud_pingpong -e -s 64 -n 2 %s", gid)...)
			f.Pair("node1", "node2").Run(harness.Argv("ib_atomic_bw -F -n 5 -A CMP_AND_SWAP")...)
			rping(f)
			if layer == "ib" {
				f.Node("node1").Run("sh", "-ec", "smpquery -D nodedesc 0,1,2; smpquery portinfo 2; perfquery; saquery -c")
			}
			f.Softib("down")

			frames := dissect(f.Shell, "all.pcapng").Reject(`(?i)malformed`).Want(
				"RC Send Last", "RC Acknowledge", "RC RDMA Write Only", "RC RDMA Read Request", "RC RDMA Read Response Only",
				"ConnectRequest", "ConnectReply", "ReadyToUse", "DisconnectRequest", "DisconnectReply")
			wantCount(t, frames, "RC Send Middle", 6)
			wantCount(t, frames, "UC Send Middle", 4) // these never leave their adapter
			wantCount(t, frames, `UD Send Only QP=0x000[0-9a-f]*[1-9a-f][0-9a-f]+ `, 4)
			wantCount(t, frames, "RC Compare Swap", 5)
			wantCount(t, frames, "RC Atomic Acknowledge", 5)
			if layer == "ib" {
				frames.Want(`SubnGetResp\(PortInfo\)`, `PERF \(PortCounters\)`, `SubnAdmGetResp\(ClassPortInfo\)`)
				wantCount(t, frames, `SubnGet\(NodeDescription\)`, 1) // though it takes two hops
				wantCount(t, frames, `SubnGetResp\(NodeDescription\)`, 1)
			}
		})
	}
}

func TestDroppedPacketsSayWhy(t *testing.T) {
	f := harness.Start(t)
	capture := f.Shell.Start(harness.Softib(t), "capture", "--fabric", f.Name, "--filter", "dropped=yes", "--snaplen", "100", "dropped.pcapng")
	capture.AwaitOutput("capturing")
	f.Node("node1").Run("smpquery", "nodeinfo", "2")
	f.Softib("link", "down", "node2:1")
	f.Node("node1").Try("smpquery", "-t", "50", "-D", "nodeinfo", "0,1,2")
	f.Node("node1").Try("perfquery", "-t", "50", "4000", "1")
	capture.Signal(syscall.SIGINT)
	count := capture.Succeed().Reject("lost").Find(`(\d+) packets captured`)[1]

	frames := f.Shell.Run("tshark", "-r", "dropped.pcapng", "-T", "fields", "-e", "frame.cap_len", "-e", "frame.len", "-e", "frame.comment").
		Want(`dropped, after it was first captured: the link between .* and node2 port 1 is down`, `dropped: no port has LID 4000`)
	if got := fmt.Sprint(strings.Count(frames.Stdout, "100\t290\tdropped")); got != count {
		t.Errorf("%s frames are cut to 100 bytes and dropped, want all %s", got, count)
	}
}

func TestRunCapturesIntoAPipe(t *testing.T) {
	harness.Require(t, "tshark", "smpquery")
	harness.Softib(t) // puts it on the PATH
	harness.Machine(t).Run("bash", "-o", "pipefail", "-c",
		`softib run --capture - --capture-filter class=sm -- sh -c '(smpquery nodeinfo 2 && perfquery) >/dev/null' | tshark -r -`).
		Want(`SubnGetResp\(NodeInfo\)`).Reject("PERF")
}

func TestStalledReaderStallsNothing(t *testing.T) {
	f := harness.Start(t)
	fifo := filepath.Join(f.Shell.Dir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	reader, err := os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	capture := f.Shell.Start(harness.Softib(t), "capture", "--fabric", f.Name, fifo)
	capture.AwaitOutput("capturing")
	f.WantBytes(100<<20, func() { f.Pair("node1", "node2").Run(harness.Argv("ib_write_bw -F -s 1048576 -n 100")...) })
	reader.Close()
	capture.Succeed().Want(`packets captured, \d+ lost`)
}

func TestBadCapturesAreRefused(t *testing.T) {
	sh := harness.Machine(t)
	kept := sh.WriteFile("kept", "an earlier capture")
	for flags, want := range map[string]string{
		"--capture kept --capture-filter node=node9": `no node "node9"`,
		"--capture kept --capture-snaplen -1":        "the snap length is -1",
		"--capture no/such/file":                     "no/such/file: no such file or directory",
		"--private --capture-filter qp=1":            "need --capture FILE",
	} {
		sh.Try(harness.Argv("%s run %s -- true", harness.Softib(t), flags)...).Want(want).WantStatus(125)
	}
	if text, _ := os.ReadFile(kept); string(text) != "an earlier capture" {
		t.Errorf("a refused capture left %q in its file", text)
	}
}
