package cluster

import "github.com/softib/softib/internal/adapter"

// Adapters returns the host's adapters, in the order of Nodes. They are made on
// first use, since most hosts of a large fabric never run a program.
func (h *Host) Adapters() []*adapter.Adapter {
	if h.adapters == nil {
		c := h.Cluster
		if c.driver == nil {
			c.driver = adapter.NewDriver(c.Fabric)
		}
		for i, node := range h.Nodes {
			h.adapters = append(h.adapters, c.driver.Attach(node, DeviceName(i), adapter.Soft))
		}
	}
	return h.adapters
}
