package daemon

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/softib/softib/internal/process"
)

// isListening reports whether something on a node listens on a port, by rdma_cm or by TCP.
func (d *daemon) isListening(name string, port uint16) (any, error) {
	h, err := d.fabric.cluster.Host(name)
	if err != nil {
		return nil, err
	}
	if h.Guest != nil {
		return nil, fmt.Errorf("%s has a guest, and softib cannot see what listens in it", h.Name)
	}
	if h.RDMACM().IsListening(port) {
		return true, nil
	}
	node := slices.Index(d.fabric.cluster.Hosts, h)
	return deferred(func() (any, error) {
		return slices.ContainsFunc(d.processesOn(node), func(p process.Process) bool {
			return slices.ContainsFunc(p.Listeners(), func(a netip.AddrPort) bool { return a.Port() == port })
		}), nil
	}), nil
}
