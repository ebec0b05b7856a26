package models

import (
	"strconv"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const qibSysfs = "/sys/class/infiniband/softib0/"

func TestQIBIsATrueScale(t *testing.T) {
	f := harness.Start(t, "--adapter", "qib")
	node := f.Node("node1")
	node.Run("ibv_devinfo", "-v").Want(`vendor_id:\s+0x1175`, `vendor_part_id:\s+29474`, `board_id:\s+InfiniPath_QLE7340`,
		`max_qp_rd_atom:\s+16$`, `max_mr:\s+65536$`, `max_mw:\s+0$`, `gid_tbl_len:\s+5$`).Reject("Warning")
	node.Run("ls", qibSysfs+"ports/1/gids").Want("^4$").Reject("^5$")
	node.Run("smpquery", "-D", "portinfo", "0").Want(`^GuidCap:\.+5$`)
	node.Run("cat", qibSysfs+"device/modalias", qibSysfs+"boardversion").Want("^pci:v00001077d00007322", "^ChipABI .*QLE7340")
	node.Run("cat", qibSysfs+"ports/1/linkcontrol/status_str").Want("^IB_link_up$")
	f.Softib("link", "down", "node1:1")
	node.Run("cat", qibSysfs+"ports/1/linkcontrol/status_str").Want("^Present$").Reject("IB_link_up")
}

func diagnosticCounters(t *testing.T, node harness.Shell) map[string]int {
	t.Helper()
	counters := map[string]int{}
	for line := range strings.Lines(node.Run("sh", "-c", "cd "+qibSysfs+"ports/1/diag_counters && grep . *").Stdout) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ":")
		value, err := strconv.Atoi(text)
		if err != nil {
			t.Fatal(err)
		}
		counters[name] = value
	}
	return counters
}

func TestQIBCountsLoopsAndAcknowledgements(t *testing.T) {
	f := harness.Start(t, "--adapter", "qib")
	f.Pair("node1", "node2").Run("ibv_rc_pingpong", "-n", "20")
	if c := diagnosticCounters(t, f.Node("node1")); c["rc_acks"] < 20 || c["loop_pkts"] != 0 || c["other_naks"] != 0 {
		t.Errorf("after 20 messages to another node: %v", c)
	}
	f.Pair("node3", "node3").Run("ibv_ud_pingpong", "-n", "20")
	if c := diagnosticCounters(t, f.Node("node3")); c["rc_acks"] != 0 || c["loop_pkts"] != 40 {
		t.Errorf("after 40 datagrams within a node: %v", c)
	}
}
