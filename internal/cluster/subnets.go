package cluster

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// The addresses of hosts that have network namespaces. RFC 2544 sets both ranges aside for tests.
var (
	// FabricNetwork has a subnet for each rail, and one for each further partition on a rail.
	FabricNetwork = netip.MustParsePrefix("198.18.0.0/16")
	// ManagementNetwork has the address of each host's eth0.
	ManagementNetwork = netip.MustParsePrefix("198.19.0.0/16")
)

const (
	networkSize   = 1 << 16
	railSize      = 1 << 12 // a /20
	partitionSize = 1 << 8  // a /24, unless the rail has more ports
)

// A rail is a set of adapters' ports that cables and switches join. The ports that have no cable make one more.
type rail struct {
	ports      []*fabric.Port
	partitions map[wire.PKey]netip.Prefix
}

// subnets is the address plan of hosts that have network namespaces.
type subnets struct {
	railOf   map[*fabric.Port]*rail
	prefixes map[*fabric.Port][]netip.Prefix
	portAt   map[netip.Addr]*fabric.Port
	// Rails take FabricNetwork from the bottom and partitions from the top. What lies between these offsets is free.
	low, high int
	given     map[netip.Prefix]bool // the topology's own subnets, which neither may overlap
}

// PortPrefixes returns the addresses that a port's interface starts with in its host's namespace.
func (c *Cluster) PortPrefixes(p *fabric.Port) []netip.Prefix { return c.subnets.prefixes[p] }

// ChildPrefix returns the address of a port's child interface in a partition.
func (c *Cluster) ChildPrefix(p *fabric.Port, pkey wire.PKey) (netip.Prefix, error) {
	s, r := c.subnets, c.subnets.railOf[p]
	pkey |= wire.FullMember
	subnet, known := r.partitions[pkey]
	if !known {
		subnet = s.takeFromTop(max(partitionSize, subnetSize(len(r.ports))))
		if !subnet.IsValid() {
			return netip.Prefix{}, fmt.Errorf("%v has no subnet left for partition %v", FabricNetwork, pkey)
		}
		r.partitions[pkey] = subnet
		for i, port := range r.ports {
			s.portAt[memberOf(subnet, i).Addr()] = port
		}
	}
	return memberOf(subnet, slices.Index(r.ports, p)), nil
}

// planSubnets gives the hosts' ports their addresses in FabricNetwork.
func (c *Cluster) planSubnets() error {
	s := &subnets{
		railOf: map[*fabric.Port]*rail{}, prefixes: map[*fabric.Port][]netip.Prefix{}, portAt: map[netip.Addr]*fabric.Port{},
		high: networkSize, given: map[netip.Prefix]bool{},
	}
	c.subnets = s
	for n, ips := range c.givenIPs {
		for i, ip := range ips {
			s.assign(&n.Ports[i+1], ip)
			s.given[ip.Masked()] = true
		}
	}
	rails := s.findRails(c.byAddress)
	// With many rails, each gets less, so that some room is left for partitions.
	least := min(railSize, networkSize>>bits.Len(uint(len(rails))))
	for _, r := range rails {
		if err := s.fillRail(r, least); err != nil {
			return err
		}
	}
	// The topology's partitions get their subnets now, so that no address depends on which node starts first.
	for _, partition := range c.partitions {
		for _, r := range rails {
			if partition.Key|wire.FullMember != wire.DefaultPKey && r.ports[0].Peer != nil {
				_, _ = c.ChildPrefix(r.ports[0], partition.Key) // whoever needs the address gets the error
			}
		}
	}
	if slices.ContainsFunc(c.partitions, func(p topology.Partition) bool { return p.AtIndex0 }) { // the default one is then a child
		for _, r := range rails {
			_, _ = c.ChildPrefix(r.ports[0], wire.DefaultPKey)
		}
	}
	return nil
}

// readGivenIPs checks the addresses that the topology gives.
func (c *Cluster) readGivenIPs(t *topology.Topology) error {
	c.givenIPs = map[*fabric.Node][]netip.Prefix{}
	owners := map[netip.Addr]*fabric.Node{}
	for _, index := range slices.Sorted(maps.Keys(t.Traits)) {
		traits, n := t.Traits[index], c.Fabric.Nodes[index]
		for _, ip := range traits.IPs {
			switch {
			case ip.Overlaps(ManagementNetwork):
				return fmt.Errorf("%s: %v overlaps %v, which is the network of eth0", traits.IPPlace, ip, ManagementNetwork)
			case owners[ip.Addr()] != nil:
				return fmt.Errorf("%s: %v already has the address %v", traits.IPPlace, owners[ip.Addr()], ip.Addr())
			}
			owners[ip.Addr()], c.givenIPs[n] = n, traits.IPs
		}
	}
	return nil
}

// fillRail gives an address to each port that the topology has not. It is in the subnet of the rail's first
// port that has one, or else in a new subnet of at least some size.
func (s *subnets) fillRail(r *rail, least int) error {
	var subnet netip.Prefix
	given := slices.IndexFunc(r.ports, func(p *fabric.Port) bool { return s.prefixes[p] != nil })
	if given >= 0 && r.ports[given].Peer != nil {
		subnet = s.prefixes[r.ports[given]][0].Masked()
	} else {
		subnet = s.takeFromBottom(max(least, subnetSize(len(r.ports))))
	}
	if !subnet.IsValid() {
		return fmt.Errorf("%v has no subnet left for the rail of %v: give its ports addresses with the topology's key ip", FabricNetwork, r.ports[0])
	}
	next := subnet.Addr()
	for _, p := range r.ports {
		for ; s.prefixes[p] == nil; next = next.Next() {
			if !subnet.Contains(next) {
				return fmt.Errorf("%v has no address left for %v, which is on the same rail", subnet, p)
			}
			ip := netip.PrefixFrom(next, subnet.Bits())
			if s.portAt[next] == nil && topology.IsHostAddress(ip) {
				s.assign(p, ip)
			}
		}
	}
	return nil
}

// takeFromBottom returns the lowest free subnet of a size, or an invalid one.
func (s *subnets) takeFromBottom(size int) netip.Prefix {
	for start := (s.low + size - 1) &^ (size - 1); start+size <= s.high; start += size {
		if s.isFree(subnetAt(start, size)) {
			s.low = start + size
			return subnetAt(start, size)
		}
	}
	return netip.Prefix{}
}

// takeFromTop returns the highest free subnet of a size, or an invalid one.
func (s *subnets) takeFromTop(size int) netip.Prefix {
	for start := (s.high - size) &^ (size - 1); start >= s.low; start -= size {
		if s.isFree(subnetAt(start, size)) {
			s.high = start
			return subnetAt(start, size)
		}
	}
	return netip.Prefix{}
}

func (s *subnets) isFree(subnet netip.Prefix) bool {
	for given := range s.given {
		if given.Overlaps(subnet) {
			return false
		}
	}
	return true
}

func (s *subnets) assign(p *fabric.Port, prefix netip.Prefix) {
	p.AddAddress(prefix.Addr())
	s.prefixes[p] = append(s.prefixes[p], prefix)
	s.portAt[prefix.Addr()] = p
}

// findRails returns the rails in the order of their first ports, with the one that has no cables last.
func (s *subnets) findRails(ports []*fabric.Port) (rails []*rail) {
	newRail := func() *rail { return &rail{partitions: map[wire.PKey]netip.Prefix{}} }
	uncabled, visited := newRail(), map[*fabric.Node]bool{}
	for _, p := range ports {
		if p.Peer == nil {
			s.railOf[p] = uncabled
		} else if s.railOf[p] == nil {
			rails = append(rails, newRail())
			s.markRail(p, rails[len(rails)-1], visited)
		}
		s.railOf[p].ports = append(s.railOf[p].ports, p)
	}
	if len(uncabled.ports) > 0 {
		rails = append(rails, uncabled)
	}
	return rails
}

// markRail puts every port that the first one's cable leads to on a rail. Only switches forward.
func (s *subnets) markRail(first *fabric.Port, r *rail, visited map[*fabric.Node]bool) {
	for queue := []*fabric.Port{first, first.Peer}; len(queue) > 0; queue = queue[1:] {
		n := queue[0].Node
		if n.Kind != fabric.Switch {
			s.railOf[queue[0]] = r
			continue
		}
		if visited[n] {
			continue
		}
		visited[n] = true
		for i := range n.Ports {
			if n.Ports[i].Peer != nil {
				queue = append(queue, n.Ports[i].Peer)
			}
		}
	}
}

// subnetSize returns the least power of two that holds so many ports, the subnet's own address and its broadcast address.
func subnetSize(ports int) int { return 1 << bits.Len(uint(ports+1)) }

func subnetAt(offset, size int) netip.Prefix {
	return netip.PrefixFrom(addOffset(FabricNetwork.Addr(), offset), 32-bits.TrailingZeros(uint(size)))
}

// memberOf returns the address of the port at an index of its rail.
func memberOf(subnet netip.Prefix, index int) netip.Prefix {
	return netip.PrefixFrom(addOffset(subnet.Addr(), 1+index), subnet.Bits())
}

func addOffset(base netip.Addr, offset int) netip.Addr {
	octets := base.As4()
	binary.BigEndian.PutUint32(octets[:], binary.BigEndian.Uint32(octets[:])+uint32(offset))
	return netip.AddrFrom4(octets)
}
