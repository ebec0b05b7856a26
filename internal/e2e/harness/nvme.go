package harness

import "strings"

// AwaitNVMeDisk waits until the guest has an NVMe disk, and returns its path. It must have no other.
func (g *Guest) AwaitNVMeDisk() string {
	g.t.Helper()
	return strings.TrimSpace(g.Script("until compgen -G '/dev/nvme*n1'; do sleep 0.1; done").Stdout)
}
