package ui

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestMetricsAndTheCheckAgreeOnSlowLinksWhileOthersAreDown(t *testing.T) {
	shell := harness.Machine(t)
	f := shell.Up("--topology", shell.WriteFile("mixed.yaml", `version: 1
hosts: [fast1..2, slow1..2]
switches: s
cables: ["fast1..2 s", "slow1..2 s 4xQDR"]
`))
	_, address := startUI(t, f)
	wantSlow := func(check string, isSlow bool) {
		t.Helper()
		f.Try("topology", "--check").Want("^Slow links: " + check + "$")
		_, metrics := fetch(t, "GET", strings.Replace(address, "/?", "/metrics?", 1), "")
		if strings.Contains(metrics, `softib_port_below_peers{name="slow1",node="slow1",port="1"} 1`) != isSlow {
			t.Errorf("the check finds %s slow links, and the metrics are:\n%s", check, metrics)
		}
	}
	wantSlow("2", true)
	f.Softib("link", "down", "fast1:1")
	wantSlow("none", false)
	f.Softib("link", "up", "fast1:1")
	wantSlow("2", true)
}
