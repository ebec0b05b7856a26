package ui

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// startUI returns the running command, and the address that it printed.
func startUI(t *testing.T, f *harness.Fabric, args ...string) (*harness.Process, string) {
	ui := f.Shell.Start(append([]string{harness.Softib(t), "ui", "--fabric", f.Name}, args...)...)
	return ui, ui.AwaitOutput(`(http://127\.0\.0\.1:\S+)\n`)[1]
}

// startTraffic runs pingpong between two nodes until the test ends. It sleeps on events, to leave the browser some CPU.
func startTraffic(f *harness.Fabric, server, client, program string) {
	f.Pair(server, client).Start(program, "-e", "-n", "1000000000", "-s", "65536")
}

func wantPortState(t *testing.T, f *harness.Fabric, node, state string) {
	t.Helper()
	harness.Eventually(t, node+" to be "+state, func() bool { return f.NodeStatus(node).Adapters[0].Ports[0].State == state })
}

func TestPageShowsTrafficAndBreaksTheFabric(t *testing.T) {
	f := harness.Start(t, "--topology", "fat-tree:4,2")
	ui, address := startUI(t, f)
	p := openTab(t, address)
	p.want("#shape", "8 hosts · 6 switches")
	p.want("#totals", "16 of 16")

	startTraffic(f, "node00006", "node00001", "ibv_rc_pingpong")
	p.want("#panel", `BUSIEST LINKS[^]*node00001:1.*\d [KMG]iB/s`)
	p.pixel("busy")
	p.press("#panel", "node00001")
	p.want("#panel", `ibv_rc_pingpong pid \d+[^]*0x\w+\sRC\sRTS\snode00006 0x\w+`)

	t.Log("a cable, pulled by its button and picked in the graph")
	p.enter("#name", "node00008")
	p.want("#panel h3", "^node00008$")
	p.press("#panel", "Pull")
	wantPortState(t, f, "node00008", "DOWN")
	p.want("#totals", "15 of 16")
	p.press("#panel", "Overview")
	p.pick("bad", `^node00008|^Link[^]*PULLED[^]*node00008`)
	p.pick("busy", `^Link[^]*ACTIVE[^]*Sending\s[\d.]+ [KMG]iB/s`)
	p.want("#panel", "4xEDR")

	t.Log("rules")
	p.enter("#rule", "dorp,rate=0.5")
	p.want("#refused", `dorp.*drop`)
	p.enter("#rule", "drop,node=node00006,rate=0.001")
	p.want("#rules", `drop,.*\sfired\s[1-9]`)
	p.enter("#name", "node00001")
	p.want("#panel", `Retransmissions\s[1-9]`)
	p.screenshot("small")
	p.press("#rules", "Remove")
	p.want("#rules", "^None")
	p.press("#panel", "leaf0001:1")
	p.press("#panel", "Rule…")
	p.press("#add", "Add rule")
	p.want("#rules", `drop,.*port=1`)
	f.Softib("fault", "list").Want(`drop,.*port=1`)
	p.press("#rules", "Remove")
	p.want("#rules", "^None")
	p.enter("#name", "node00001")

	t.Log("an explanation")
	p.press("#panel", "Pull")
	p.want("#why", `completion\snode0000[16]\sibv_rc_pingpong, pid \d+, qp 0x\w+: .*status 12`)
	p.press("#panel", "Restore")
	wantPortState(t, f, "node00001", "ACTIVE")

	t.Log("a node")
	p.enter("#name", "node00003")
	p.press("#panel", "Isolate")
	p.want("#panel", "isolated")
	p.press("#panel .buttons", "Restore")
	p.want("#panel .buttons", "Isolate")

	f.Softib("down")
	ui.Succeed().Want("was ended by softib down")
	p.want("#lost", "No longer live")
}

func TestPageAtTwoThousandHosts(t *testing.T) {
	harness.Slow(t)
	f := harness.Start(t, "--topology", "fat-tree:20,3")
	_, address := startUI(t, f)
	p := openTab(t, address)
	p.want("#shape", "2,000 hosts · 500 switches")
	startTraffic(f, "node01777", "node00333", "ibv_rc_pingpong")
	f.Softib("link", "down", "leaf0100:11")
	p.want("#totals", "5,999 of 6,000")
	p.want("#panel", `BUSIEST LINKS[^]*core\d+`)
	p.pixel("busy")
	f.Softib("fault", "add", "retrain,port=node01234:1,width=1x")
	f.Softib("fault", "add", "counter,port=node00042:1,name=symbol_error,add=7")
	p.want("#panel", `LINKS WITH ERRORS[^]*node00042:1.*7 errors\s+SLOW LINKS[^]*node01234:1.*▼ 1xEDR`)
	p.screenshot("large")

	p.enter("#name", "node01777")
	p.want("#panel", `RC\sRTS\snode00333`)
	p.press("#panel", "Overview")
	p.pick("good", "^node01777")
	p.screenshot("large-near")

	p.press("#panel", "Overview")
	p.press("#panel", "Restore")
	p.want("#totals", "6,000 of 6,000")
}

const (
	markupSwitch  = `<img src=x onerror=document.title=1>\`
	markupProgram = "<b id=x>\x1b"
)

// startMarkedUp returns a fabric of two hosts, whose switch has markup for a description.
func startMarkedUp(t *testing.T) *harness.Fabric {
	plain := harness.Start(t, "--topology", "star:2")
	text := plain.Softib("topology").Stdout
	description := regexp.MustCompile(`(?m)^Switch.*# "([^"]+)"`).FindStringSubmatch(text)[1]
	text = strings.ReplaceAll(text, `"`+description+`"`, `"`+markupSwitch+`"`)
	return harness.Start(t, "--topology", plain.Shell.WriteFile("marked.topo", text))
}

func TestNamesStayText(t *testing.T) {
	harness.Require(t, "ibv_rc_pingpong")
	f := startMarkedUp(t)
	stock, _ := exec.LookPath("ibv_rc_pingpong")
	program := filepath.Join(harness.TempDir(t), markupProgram)
	if err := os.Symlink(stock, program); err != nil {
		t.Fatal(err)
	}
	_, address := startUI(t, f)
	p := openTab(t, address)
	startTraffic(f, "node2", "node1", program)

	shownProgram, shownSwitch := regexp.QuoteMeta(`<b id=x>\u001b`), regexp.QuoteMeta(markupSwitch)
	wantText := func(selector, pattern string) {
		t.Helper()
		p.want(selector, pattern)
		if got := await[string](p, `document.querySelectorAll("img, #x").length + " " + document.title`); !strings.HasPrefix(got, "0 softib") {
			t.Errorf("a name became markup: elements and title are %q", got)
		}
	}
	wantText("#panel", shownProgram+`[^]*`+shownSwitch)
	p.enter("#name", "<img")
	wantText("#panel h3", shownSwitch)
	p.enter("#name", "node1")
	wantText("#panel", shownSwitch+`[^]*`+shownProgram)
	p.press("#panel", "Pull")
	wantText("#why", shownProgram)
}

func TestAGuestIsListedAsAProgram(t *testing.T) {
	f := harness.Start(t, "--topology", "star:2", "--adapter", "mlx4")
	socket := filepath.Join(harness.TempDir(t), "pci")
	f.Shell.Start(harness.Softib(t), "pci", "--fabric", f.Name, "--node", "node2", "--socket", socket)
	_, address := startUI(t, f)
	p := openTab(t, address)
	p.want("#panel", `PROGRAMS\s+guest on node2\s+pid \d+`)
	p.pick("good", `^node2[^]*PROGRAMS\s+guest pid \d+`)
}
