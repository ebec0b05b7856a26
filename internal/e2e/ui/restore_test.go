package ui

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestEveryNodeFaultShowsWithItsRestore(t *testing.T) {
	f := harness.Start(t, "--topology", "star:3")
	_, address := startUI(t, f)
	p := openTab(t, address)
	for _, c := range []struct{ action, node, state string }{
		{"isolate", "node1", "isolated"}, {"crash", "node1", "crashed"}, {"freeze", "node1", "frozen"},
		{"freeze", "switch1", "frozen"}, {"crash", "switch1", "crashed"},
	} {
		f.Softib("node", c.action, c.node)
		p.want("#panel", `NODE FAULTS\s+`+c.node+`\s+`+c.state+`\s+Restore`)
		p.pixel("bad")
		p.press("#panel", "Restore")
		p.want("#panel", `^(?![^]*(NODE FAULTS|NOT ACTIVE))`)
		wantPortState(t, f, "node1", "ACTIVE")
	}

	t.Log("a cable that is down with its host comes back only with the host")
	f.Softib("node", "isolate", "node2")
	f.Try("link", "up", "switch1:2").Want("stays down while node2 is isolated.*softib node restore")
	wantPortState(t, f, "node2", "DOWN")
	p.reload()
	p.press("#panel", "node2:1 – switch1:2")
	p.want("#panel", "PULLED[^]*node2 is isolated")
	p.press("#panel", "Restore node")
	p.want("#panel", "ACTIVE")
	p.press("#panel", "node2:1")
	p.want("#panel .buttons", "Isolate")

	t.Log("a cable that is pulled by hand outlasts a rule")
	p.enter("#rule", "link-down,node=node2")
	p.want("#totals", "2 of 3")
	f.Softib("link", "down", "node2:1")
	p.press("#rules", "Remove")
	p.want("#rules", "^None")
	p.want("#totals", "2 of 3")
	p.press("#panel", "Restore")
	wantPortState(t, f, "node2", "ACTIVE")

	t.Log("an adapter that is removed")
	startTraffic(f, "node3", "node1", "ibv_rc_pingpong")
	f.Softib("fault", "add", "event,type=device_removal,node=node3")
	p.press("#panel", "Overview")
	p.want("#panel", `node3\s+adapter removed`)
	p.press("#panel", "Restore")
	wantPortState(t, f, "node3", "ACTIVE")
}

func TestThePageShowsThePresentFabricOrSaysWhyNot(t *testing.T) {
	shell := harness.Machine(t).WithEnv("SOFTIB_UI_TOKEN=one-token-for-both-fabrics")
	port := strconv.Itoa(harness.FreePort(t))
	f := shell.Up("--topology", "star:2")
	ui, address := startUI(t, f, "--port", port)
	p := openTab(t, address)
	wantLost := func(cause string) {
		t.Helper()
		p.want("#lost:not([hidden])", cause)
		p.reject("main", `iB/s`)
		p.reject("#totals", `\d`)
		if n := evaluate[int](p, `document.querySelectorAll(".buttons :enabled, #add button:enabled, td button:not(.go):enabled").length`); n > 0 {
			t.Errorf("%d buttons are still on", n)
		}
	}
	startTraffic(f, "node2", "node1", "ibv_rc_pingpong")
	p.want("#totals", "iB/s")
	p.enter("#name", "node2")
	p.want("#panel", "iB/s")

	t.Log("a stopped daemon, also when the page is loaded")
	daemon := f.DaemonPID()
	resume := func() { _ = syscall.Kill(daemon, syscall.SIGCONT) } // fails once the fabric has ended
	defer resume()
	if err := syscall.Kill(daemon, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	wantLost("No longer live.*is stopped.*as it was at")
	p.do(chromedp.Reload())
	wantLost("Not live.*is stopped")
	resume()
	await[bool](p, `document.getElementById("lost").hidden`)
	p.want("#panel", "^node2[^]*Freeze")

	t.Log("a larger fabric at the same address")
	f.Softib("down")
	ui.Succeed()
	wantLost("softib ui has ended")
	f = shell.Up("--topology", "star:40")
	f.Softib("link", "down", "node40:1")
	startUI(t, f, "--port", port)
	p.want("#shape", "40 hosts")
	p.want("#totals", `0 B/s[^]*39 of 40`)
	p.want("#panel h3", "^node2$")
	p.press("#panel", "Pull")
	wantPortState(t, f, "node2", "DOWN")
}
