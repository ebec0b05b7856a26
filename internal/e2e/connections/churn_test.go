package connections

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

// churn runs $2 clients of the server at $1 in turn, and kills every tenth in the
// middle of its traffic. rping's server itself cannot bear two requests at once, or
// a client that dies before it is connected.
const churn = `
rm -f pings && mkfifo pings
for i in $(seq $2); do
	if [ $((i % 10)) = 0 ]; then
		rping -c -a $1 -V -v >pings &
		{ read -r first && kill -KILL $!; wait $!; } <pings 2>/dev/null
		[ $? = 137 ] || { echo "client $i did not live to be killed"; exit 1; }
	else
		rping -c -a $1 -V -C 2 2>errors || { echo "client $i failed"; cat errors; exit 1; }
	fi
done
`

// usage returns how many descriptors and KiB of memory the daemon has.
func usage(t *testing.T, f *harness.Fabric) (descriptors, residentKiB int) {
	dir := fmt.Sprint("/proc/", f.DaemonPID())
	fds, err := os.ReadDir(dir + "/fd")
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(dir + "/status")
	if err != nil {
		t.Fatal(err)
	}
	residentKiB, _ = strconv.Atoi(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindStringSubmatch(string(text))[1])
	return len(fds), residentKiB
}

// onlyTheListener reports whether the server's open adapter and listening id are all that the fabric holds.
func onlyTheListener(f *harness.Fabric) bool {
	server, client := f.NodeStatus("node1"), f.NodeStatus("node2")
	return server.CMIDs == 1 && server.Adapters[0].Objects == control.Objects{Contexts: 1} &&
		client.CMIDs == 0 && client.Adapters[0].Objects == control.Objects{}
}

func TestThousandsOfClientsLeaveNothingBehind(t *testing.T) {
	harness.Slow(t)
	const batches, clients = 10, 200
	// The server keeps a channel for each call that it has had in flight at once, and the heap breathes.
	const spareDescriptors, spareKiB = 16, 8 << 10
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		server := f.Serve("node1", 7174, "rping", "-s", "-P", "-V")
		script := f.Shell.WriteFile("churn", churn)
		batch := func() {
			f.WantBytes(clients*128, func() { f.Node("node2").Run("bash", script, f.Addr("node1"), strconv.Itoa(clients)) })
			server.Await("only the listener was left", func() bool { return onlyTheListener(f) })
		}
		batch() // brings the daemon to its working size
		descriptors, memory := usage(t, f)
		for range batches - 1 {
			batch()
		}
		if d, m := usage(t, f); d > descriptors+spareDescriptors || m > memory+spareKiB {
			t.Errorf("the daemon grew from %d descriptors and %d KiB to %d and %d", descriptors, memory, d, m)
		} else {
			t.Logf("descriptors: %d, then %d; KiB: %d, then %d", descriptors, d, memory, m)
		}
	})
}
