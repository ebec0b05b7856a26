package socketcut

import (
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
)

// A route is the index of the port by which a host reaches an address, or else the errno of a new connection to it.
type route byte

// maxPorts is the shim's SOFTIB_MAX_INTERFACES. The errnos of routes are above it.
const maxPorts = 32

func (r route) isCut() bool { return r >= maxPorts }

// routeTable is one host's route to each address, by the address's place in cluster.Network.
// It is nil if the host's first port reaches them all, and never changes once it is made.
type routeTable []byte

func offsetOf(address netip.Addr) int {
	octets := address.As4()
	return int(octets[2])<<8 | int(octets[3])
}

// A Router keeps the route tables of the hosts on which a process may have been started. It writes each table to a
// file, which the shim's connect reads without calling the daemon. It is for code within the loop.
type Router struct {
	cluster *cluster.Cluster
	faults  *fault.Injector
	dir     string
	hosts   []hostInfo
	hostAt  map[netip.Addr]int
	tables  map[int]routeTable
}

type hostInfo struct {
	name      string
	addresses []netip.Addr
}

// RoutesDir returns where the shim looks for route tables, given the directory of the nodes' sysfs trees.
func RoutesDir(trees string) string { return filepath.Join(trees, "routes") }

// NewRouter returns a Router that keeps its files in dir.
func NewRouter(c *cluster.Cluster, faults *fault.Injector, dir string) *Router {
	r := &Router{cluster: c, faults: faults, dir: dir, hostAt: map[netip.Addr]int{}, tables: map[int]routeTable{}}
	r.hosts = make([]hostInfo, 0, len(c.Hosts))
	for node, h := range c.Hosts {
		info := hostInfo{name: h.Name}
		for _, p := range h.Ports {
			if cluster.Network.Contains(p.Address()) { // under --netdev it is the machine's own
				info.addresses = append(info.addresses, p.Address())
				r.hostAt[p.Address()] = node
			}
		}
		r.hosts = append(r.hosts, info)
	}
	return r
}

// Add gives a host its table, and reports whether it had none.
func (r *Router) Add(node int) bool {
	_, known := r.tables[node]
	if !known {
		r.update(node)
	}
	return !known
}

// Update brings all tables up to date.
func (r *Router) Update() {
	for node := range r.tables {
		r.update(node)
	}
}

// Routes returns the tables as they are now, for use outside the loop.
func (r *Router) Routes() Routes { return Routes{r.hosts, r.hostAt, maps.Clone(r.tables)} }

func (r *Router) update(node int) {
	before, table := r.tables[node], r.tableOf(node)
	r.tables[node] = table
	if slices.Equal(before, table) {
		return
	}
	if err := r.publish(r.hosts[node].addresses[0], table); err != nil {
		text := "new TCP connections from " + r.hosts[node].name + " ignore the fabric's faults: " + quota.ExplainDiskFull(err).Error()
		r.cluster.Fabric.Why.Record(nil, why.Warning, 0, text)
	}
}

func (r *Router) publish(address netip.Addr, table routeTable) error {
	path := filepath.Join(r.dir, address.String())
	if table == nil {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", table, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (r *Router) tableOf(node int) (table routeTable) {
	from := r.cluster.Hosts[node]
	for other, to := range r.cluster.Hosts {
		for i, address := range r.hosts[other].addresses {
			if other == node {
				break
			}
			way := r.route(from, to, to.Ports[i])
			if way != 0 {
				table = append(table, make([]byte, offsetOf(address)-len(table))...)
				table = append(table, byte(way))
			}
		}
	}
	return table
}

func (r *Router) route(from, to *cluster.Host, port *fabric.Port) route {
	sources := from.Ports[:min(len(from.Ports), maxPorts)]
	source := slices.IndexFunc(sources, func(p *fabric.Port) bool { return r.faults.Reaches(p, port) })
	switch {
	case source >= 0:
		return route(source)
	case hasLostAllLinks(from):
		return route(unix.ENETUNREACH)
	case r.faults.NodeState(to) == fault.Crashed: // as when ARP gets no answer
		return route(unix.EHOSTUNREACH)
	case hasLostLink(port), hasLostAllLinks(to):
		return route(unix.ECONNREFUSED)
	case slices.ContainsFunc(sources, func(p *fabric.Port) bool { return r.faults.AreCabled(p, port) }):
		return route(unix.EHOSTUNREACH)
	}
	return 0 // no cable ever joined them, so loopback stands for some other network
}

func hasLostLink(p *fabric.Port) bool { return p.Peer != nil && p.Phys != fabric.PhysLinkUp }

func hasLostAllLinks(h *cluster.Host) bool {
	hasLink := func(p *fabric.Port) bool { return p.Phys == fabric.PhysLinkUp }
	return slices.ContainsFunc(h.Ports, hasLostLink) && !slices.ContainsFunc(h.Ports, hasLink)
}

// Routes says which nodes reach which addresses at one moment. A node is an index of the cluster's hosts.
type Routes struct {
	hosts  []hostInfo
	hostAt map[netip.Addr]int
	tables map[int]routeTable
}

// isCut reports whether a node has lost its route to an address. No fault cuts the way to an address that is no node's.
func (r Routes) isCut(node int, to netip.Addr) bool {
	_, isNodes := r.hostAt[to]
	table := r.tables[node]
	return isNodes && offsetOf(to) < len(table) && route(table[offsetOf(to)]).isCut()
}

// areApart reports whether one node reaches none of another's addresses.
func (r Routes) areApart(from, to int) bool {
	addresses := r.hosts[to].addresses
	return len(addresses) > 0 && !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !r.isCut(from, a) })
}

// hasCut reports whether any node has lost a route.
func (r Routes) hasCut() bool {
	for _, table := range r.tables {
		if slices.ContainsFunc(table, func(b byte) bool { return route(b).isCut() }) {
			return true
		}
	}
	return false
}
