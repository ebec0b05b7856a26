package subnet

import (
	"encoding/json"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/mgmt/routecheck"
)

func TestCheckJudgesOpenSMsRoutingEngines(t *testing.T) {
	for shape, text := range map[string]string{"ring": harness.Torus(1, 6), "torus": harness.Torus(4, 4)} {
		for engine, hasLoop := range map[string]bool{"minhop": true, "updn": false, "dfsssp": false, "lash": false} {
			t.Run(shape+"/"+engine, func(t *testing.T) {
				sh := harness.Machine(t)
				f := sh.Up("--topology", sh.WriteFile("net", text), "--sm", "none")
				args := []string{"--routing_engine", engine + ",no_fallback", "--qos"}
				if engine == "updn" {
					args = append(args, "--root_guid_file", sh.WriteFile("roots", f.Softib("topology").Find(`switchguid=(\w+)`)[1]+"\n"))
				}
				f.Node("h1").StartOpenSM(args...).AwaitOutput("SUBNET UP")
				var report routecheck.Report
				r := f.Try("topology", "--check", "--json")
				if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
					t.Fatal(err, r)
				}
				foundLoop, failed := len(report.CreditLoops) > 0, r.Status == 1
				if foundLoop != hasLoop || failed != hasLoop || report.OK == hasLoop || report.UnreachablePairs != 0 {
					t.Errorf("want a loop: %v; got %v", hasLoop, r)
				}
			})
		}
	}
}

func TestCheckTakesSL0OnceOpenSMHasGone(t *testing.T) {
	sh := harness.Machine(t)
	f := sh.Up("--topology", sh.WriteFile("net", harness.Torus(1, 5)), "--sm", "none")
	f.Try("topology", "--check").WantStatus(1).Want(`^Unreachable pairs: 20$`, "no subnet manager has made it Active")
	manager := f.Node("h1").StartOpenSM("--routing_engine", "lash", "--qos")
	manager.AwaitOutput("SUBNET UP")
	f.Softib("topology", "--check").Want("^Credit loops: none on the service levels of the path records")
	manager.Kill()
	harness.Eventually(t, "the port to stop being a manager's", func() bool { return !f.Node("h1").Run("smpquery", "-D", "portinfo", "0").Has(`IsSM$`) })
	f.Try("topology", "--check").WantStatus(1).Want("^Credit loops: 2 found on SL 0")
}

func TestCheckOfARunningTree(t *testing.T) {
	f := harness.Start(t, "--topology", "fat-tree:4,2")
	f.Softib("topology", "--check").Want("^Checked 56 pairs among 8 ports", "^Credit loops: none$", "^Unreachable pairs: none$", "^Slow links: none$",
		`^Most shared link: switch "leaf0001" port 3 to switch "spine0001" port 1, with 6 routes; the mean is 6.0$`)
	f.Softib("link", "down", "node00008:1")
	f.Try("topology", "--check").WantStatus(1).Want(`^  14, such as node00001 port 1 to node00008 port 1: the link between node00008 port 1 and .* is down`)
	f.Softib("link", "up", "node00008:1")
	f.Node("").StartOpenSM("--routing_engine", "ftree").AwaitOutput("SUBNET UP")
	f.Softib("topology", "--check").Want("^Credit loops: none$")
}

func TestCheckOfAFileThatIsNotRunning(t *testing.T) {
	sh := harness.Unprivileged(t)
	try := func(args ...string) harness.Result {
		return sh.Try(append([]string{harness.Softib(t), "topology", "--check"}, args...)...)
	}
	for _, layer := range []string{"ib", "roce"} {
		try("--link-layer", layer, "--topology", sh.WriteFile("ring", harness.Torus(1, 5))).WantStatus(1).
			Want(`^  switch "s0" port 1 VL 0 -> switch "s1" port 1 VL 0 -> .* -> back to switch "s0"$`)
	}
	try("--topology", sh.WriteFile("slow", "version: 1\nhosts: [h1..3]\nswitches: [s]\ncables: [h1..2 s, h3 s 1xEDR]\n")).WantStatus(1).
		Want(`^  h3 port 1 to switch "s" port 3 runs at 1xEDR, not 4xEDR$`)
	try("--topology", "star:2").WantStatus(0)
	try("--topology", "absent").WantStatus(125)
}
