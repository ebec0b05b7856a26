package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/softib/softib/internal/e2e/harness"
)

// fillExplanations gives the fabric as many explanations as the page shows. Each rule leaves one.
func fillExplanations(t *testing.T, f *harness.Fabric, address string) {
	base, token, _ := strings.Cut(address, "/?token=")
	for i := range 200 {
		rule := fmt.Sprintf(`{"op": "add-fault", "rule": "partition,node=node1,for=%dm"}`, 10+i)
		if status, text := fetch(t, "POST", base+"/api/change", rule, "Authorization", "Bearer "+token); status != 200 {
			t.Fatal(text)
		}
	}
	f.Softib("fault", "clear")
}

// layoutFaults lists the text that runs off, the numbers that are broken, and the controls that cannot be reached.
const layoutFaults = `(() => {
	const faults = [], all = selector => [...document.querySelectorAll(selector)];
	for (const box of all("html, header, #lost, #map, #panel, #faults, #rules, #refused, #explanations")) {
		if (box.scrollWidth > box.clientWidth + 1) faults.push("text runs off " + (box.id || box.tagName));
	}
	for (const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT); walker.nextNode();) {
		const text = walker.currentNode, range = new Range();
		for (const number of text.data.matchAll(/\b(0x\w+|\d[\d.,]*\d)\b/g)) {
			range.setStart(text, number.index);
			range.setEnd(text, number.index + number[0].length);
			if (range.getClientRects().length > 1) faults.push("a line breaks within " + number[0]);
		}
	}
	for (const control of all("input, #fit, #legend li, aside button").filter(control => control.checkVisibility())) {
		control.scrollIntoView({block: "center"});
		const box = control.getBoundingClientRect(), y = box.y + box.height / 2;
		if (![box.left + 3, box.right - 3].every(x => control.contains(document.elementFromPoint(x, y)))) faults.push(control.outerHTML + " is covered");
	}
	for (const box of all("html, #panel, #rules")) box.scrollTop = 0;
	if (document.querySelector("#panel h3").getBoundingClientRect().bottom > innerHeight) faults.push("the panel is out of sight");
	return faults;
})()`

func (p tab) checkLayout(name string) {
	p.t.Helper()
	for _, width := range []int64{400, 800, 900, 1024, 1280} {
		p.do(chromedp.EmulateViewport(width, 720))
		for _, fault := range evaluate[[]string](p, "%s", layoutFaults) {
			p.t.Errorf("%s at %d px: %s", name, width, fault)
		}
		p.screenshot(fmt.Sprintf("%s-%d", name, width))
	}
}

func TestEverythingFitsAtEachWidth(t *testing.T) {
	const long = "a_host_in_the_last_rack_of_the_second_hall.example.test"
	shell := harness.Machine(t)
	f := shell.Up("--topology", shell.WriteFile("long.yaml", `version: 1
hosts:
  node1..30: {}
  `+long+`: {}
switches: s
cables: ["node1..30 s", "`+long+` s"]
`))
	_, address := startUI(t, f)
	fillExplanations(t, f, address)
	for _, rule := range []string{
		"drop,node=node1,port=1,rate=0.000012345,after=1234567", "delay,node=" + long + ",time=1250us",
		"counter,port=" + long + ":1,name=port_rcv_remote_physical_errors,add=1234567890", "retrain,node=" + long + ",width=1x",
	} {
		f.Softib("fault", "add", rule)
	}
	startTraffic(f, long, "node2", "ibv_rc_pingpong")
	p := openTab(t, address)
	p.want("#panel", `1,234,567,890 errors[^]*iB/s`)
	f.Softib("node", "freeze", "node3")
	p.enter("#rule", strings.Repeat("x", 300))
	p.want("#refused", "xxx")
	p.want("#panel", "frozen")
	p.checkLayout("overview")

	p.enter("#name", long)
	p.want("#panel", "RTS")
	p.checkLayout("host")
	qp := await[string](p, `document.querySelector("[data-qp]").textContent`)
	for _, c := range []struct{ name, button, shows string }{
		{"route", qp, "ROUTE BACK"}, {"link", long + ":1 → s:31", "^Link[^]*port_rcv_remote"}, {"switch", "s:31", "^s\n[^]*node30"},
	} {
		p.press("#panel", c.button)
		p.reload() // the selection outlasts it
		p.want("#panel", c.shows)
		p.checkLayout(c.name)
	}

	t.Log("a long list opens")
	f.Softib("node", "isolate", "s")
	p.press("#panel", "Overview")
	p.press("#panel", "and 25 more")
	p.want("#panel", "node30:1")
	p.checkLayout("opened")
	p.press("#panel", "Show fewer")
	p.want("#panel", "and 25 more")
}

func TestAllOfAHostsQPsCanBeListed(t *testing.T) {
	f := harness.Start(t, "--topology", "star:2")
	_, address := startUI(t, f)
	f.Pair("node2", "node1").Start("ibv_srq_pingpong", "-e", "-q", "222", "-n", "1000000000")
	p := openTab(t, address+"#node=node1")
	p.press("#panel", "and 22 more QPs")
	await[bool](p, `document.querySelectorAll("[data-qp]").length === 222`)
}
