package fabric

import (
	"net/netip"

	"github.com/softib/softib/internal/wire"
)

// LinkLocal returns the IPv6 address that the port's interface makes from its GUID. On InfiniBand it is not the
// port's GID, since Linux sets the bit that marks a universal identifier (addrconf_ifid_infiniband).
func (p *Port) LinkLocal() netip.Addr {
	const universal = 2 << 56
	id := p.GUID
	if !p.IsRoCE() {
		id |= universal
	}
	return wire.MakeGID(wire.DefaultPrefix, id).Addr()
}
