package stock

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestDevicesAreListedAndDescribed(t *testing.T) {
	for layer, want := range map[string][]string{
		"ib":   {`link_layer:\s+InfiniBand`, `port_lid:\s+[1-9]`, `sm_lid:\s+[1-9]`, `GID\[ +0\]:\s+fe80:`},
		"roce": {`link_layer:\s+Ethernet`, `GID\[ +1\]:\s+::ffff:127\.77\.\d+\.\d+, RoCE v2`},
	} {
		t.Run(layer, func(t *testing.T) {
			f := harness.Unprivileged(t).Up("--link-layer", layer)
			guids := map[string]bool{}
			for _, name := range []string{"node1", "node2"} {
				node := f.Node(name)
				guids[node.Run("ibv_devices").Find(`softib0\s+([0-9a-f]{16})$`)[1]] = true
				node.Run("ibv_devinfo", "-v").Want(`hca_id:\s+softib0`, "PORT_ACTIVE", "LINK_UP").Want(want...).Reject("softib1", "(?i)invalid")
			}
			if len(guids) != 2 {
				t.Errorf("two nodes have the GUIDs %v", guids)
			}
		})
	}
}

func TestDeviceIsOnAPCIPath(t *testing.T) {
	harness.Start(t).Node("node1").
		Run("sh", "-ec", `device=$(realpath /sys/class/infiniband/softib0/device); echo $device
			for file in numa_node vendor device; do echo $file $(cat $device/$file); done`).
		Want(`^/sys/devices/pci[0-9a-f]{4}:[0-9a-f]{2}/(.*/)?[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d$`,
			`^numa_node -?\d+$`, `^vendor 0x[0-9a-f]{4}$`, `^device 0x[0-9a-f]{4}$`)
}

func TestMissingProviderIsNamed(t *testing.T) {
	node := harness.Start(t).Node("node1").WithWrapper(harness.Unshare(t, "--map-root-user", "--mount")...)
	node.Try("sh", "-c", "mount -t tmpfs none /etc/libibverbs.d && exec ibv_devinfo").
		Want("No IB devices found", "^softib: .*ibverbs-providers")
}
