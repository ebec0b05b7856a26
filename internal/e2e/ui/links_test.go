package ui

import (
	"regexp"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestTheRouteOfAQPAndWhereItBreaks(t *testing.T) {
	for _, layer := range []string{"ib", "roce"} {
		t.Run(layer, func(t *testing.T) {
			f := harness.Start(t, "--topology", "fat-tree:4,2", "--link-layer", layer)
			_, address := startUI(t, f)
			_, client := f.Pair("node00006", "node00001").Start("ibv_uc_pingpong", "-e", "-g", "0", "-n", "1000000000") // UC never gives up
			p := openTab(t, address+"#node=node00001")
			p.want("#panel", "RTS")
			p.press("#panel", await[string](p, `document.querySelector("[data-qp]").textContent`))
			const hop = `\s[^→]*`
			p.want("#panel", `ROUTE OUT\s+node00001:1 → leaf0001:1`+hop+`→ spine\d+:1`+hop+`→ leaf0003:\d`+hop+`→ node00006:1`+hop+
				`ROUTE BACK\s+node00006:1 → leaf0003:2`+hop+`→ spine\d+:3`+hop+`→ leaf0001:\d`+hop+`→ node00001:1`+hop+`$`)
			p.pixel("route")
			spine := await[string](p, `document.getElementById("panel").innerText.match(/spine\d+/)[0]`)

			f.Softib("node", "freeze", spine)
			p.want("#panel", `→ `+spine+`:1`+hop+`breaks here: switch "`+spine+`" is frozen\.\s+ROUTE BACK`)
			f.Softib("node", "isolate", spine)
			p.want("#panel", `^(?![^]*(breaks|`+spine+`))[^]*→ node00006:1`)
			f.Softib("fault", "add", "partition,node=node00001")
			p.want("#panel", `a partition rule separates node00001 from node00006[^]*separates node00006 from node00001`)
			f.Softib("link", "down", "node00006:1")
			p.want("#panel", `breaks here: .*node00006 port 1.* is down\.\s+ROUTE BACK\s+node00006:1 → leaf0003:2\s+PULLED\s+✕`)
			client.Kill()
			p.want("#panel", `The QP is gone[^]*ROUTE OUT\s+node00001:1`)
		})
	}
}

func TestALinksErrorsRateAndHistory(t *testing.T) {
	shell := harness.Machine(t)
	f := shell.Up("--topology", shell.WriteFile("slow.yaml", `version: 1
hosts:
  node1..5: {}
switches: s
cables: ["node1..4 s", "node5 s 4xQDR"]
`))
	_, address := startUI(t, f)
	p := openTab(t, address)
	p.want("#panel", `SLOW LINKS\s+node5:1 – s:5\s+▼ 4xQDR, not 4xEDR`)
	p.pixel("slow")
	f.Softib("fault", "add", "retrain,port=node4:1,width=1x")
	p.want("#panel", `node4:1 – s:4\s+▼ 1xEDR, not 4xEDR`)
	p.reject("#panel", "ERRORS")
	f.Softib("fault", "clear")
	p.want("#panel", `SLOW LINKS\s+node5:1 – s:5\s+▼ 4xQDR, not 4xEDR\s+PROGRAMS`)

	f.Softib("fault", "add", "counter,port=node3:1,name=link_error_recovery,add=500")
	p.want("#panel", "500 errors")
	p.reload()
	f.Softib("fault", "add", "counter,port=node1:1,name=symbol_error,add=1,every=200ms")
	p.want("#panel", `LINKS WITH ERRORS\s+node1:1 – s:1\s+▲ \d+ errors?\s+node3:1 – s:3\s+△ 500 errors`)
	p.pixel("bad")
	p.press("#panel", "node1:1 – s:1")
	p.want("#panel", `peak 0 B/s[^]*From node1:1[^]*symbol_error\s+\d+\s+From s:1`)

	startTraffic(f, "node2", "node1", "ibv_rc_pingpong")
	p.want("#panel", `peak [\d.]+ [KMG]iB/s`)
	f.Softib("link", "down", "node1:1")
	p.want("#panel", `peak [\d.]+ [KMG]iB/s[^]*Sending\s+0 B/s`)
	await[bool](p, `[...document.querySelectorAll(".chart path")].filter(path => path.getBBox().height > 50).length === 2`)
}

func TestCongestionShowsAtTheBottleneckAndBeforeIt(t *testing.T) {
	f := harness.Start(t, "--topology", "star:4", "--slowdown", "5000")
	_, address := startUI(t, f)
	for _, sender := range []string{"node2", "node3", "node4"} {
		f.Pair("node1", sender).Start("ib_send_bw", "--events", "--noPeak", "--iters", "1000000", "--CPU-freq")
	}
	p := openTab(t, address)
	p.want("#shape", "slowdown 5,000")
	p.want("#panel", `CONGESTED LINKS\s+node1:1 – switch1:1\s+◆ bottleneck(\s+node[234]:1 – switch1:\d\s+◆ waits [67]\d%){3}`)
	p.pixel("congested")
	p.press("#panel", "node1:1 – switch1:1")
	p.want("#panel", `From switch1:1\s+Sending.* (9\d|100)% of the link[^]*Queued\s+[\d.]+ KiB`)

	_, metrics := fetch(t, "GET", strings.Replace(address, "/?", "/metrics?", 1), "")
	if !regexp.MustCompile(`softib_port_xmit_wait_total\{name="node2".*\} [1-9]`).MatchString(metrics) {
		t.Errorf("the metrics have no wait at node2:\n%s", metrics)
	}
}
