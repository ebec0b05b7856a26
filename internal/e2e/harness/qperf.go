package harness

import "slices"

var qperfFigure = compile(`(bw|latency|msg_rate) += +[0-9.]*[1-9]`)

// Qperf runs one of qperf's tests from node2 to node1, and wants a figure and no complaint.
func (f *Fabric) Qperf(test string, flags ...string) {
	t := f.Shell.t
	t.Helper()
	port := FreePort(t)
	server := f.Node("node1").Start(Argv("qperf -lp %d", port)...)
	server.AwaitListening(port)
	client := Argv("qperf %s -lp %d", f.Addr("node1"), port)
	f.WantBytes(1, func() {
		// qperf counts what completes in a fixed time, which on a busy machine can be nothing.
		for _, seconds := range []string{"1", "4", "16"} {
			result := f.Node("node2").Run(slices.Concat(client, flags, []string{"-to", "100", "-t", seconds, test})...)
			if qperfFigure.MatchString(result.Reject("mismatch", "failed", "warning").Stdout) {
				return
			}
		}
		t.Fatalf("qperf's %s counted nothing in 16 s", test)
	})
	f.Node("node2").Run(append(client, "quit")...)
	server.Succeed()
}
