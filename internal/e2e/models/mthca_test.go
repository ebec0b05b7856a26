package models

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestMTHCAIsAnInfiniHost(t *testing.T) {
	node := harness.Start(t, "--adapter", "mthca").Node("node1")
	node.Run("ibv_devinfo", "-v").Want(`vendor_part_id:\s+25218`, `fw_ver:\s+5\.3\.0`, `phys_port_cnt:\s+2`, `device_cap_flags:\s+0x00001c56`,
		`max_sge:\s+27$`, `max_qp_rd_atom:\s+4$`, `max_qp_init_rd_atom:\s+128$`, `max_mtu:\s+2048 `, `max_mw:\s+0$`,
		`max_mcast_grp:\s+8192$`, `max_mcast_qp_attach:\s+56$`, `max_total_mcast_qp_attach:\s+458752$`).Reject("Warning")
	node.Run("cat", "/sys/class/infiniband/softib0/device/modalias").Want("^pci:v000015B3d00006282")
}
