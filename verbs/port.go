package verbs

import (
	"net/netip"

	"github.com/softib/softib/internal/goapi"
)

// PortState is a port's logical state. In libibverbs: enum ibv_port_state.
type PortState uint8

// The port states.
const (
	PortDown   PortState = iota + 1 // IBV_PORT_DOWN
	PortInit                        // IBV_PORT_INIT
	PortArmed                       // IBV_PORT_ARMED
	PortActive                      // IBV_PORT_ACTIVE
)

// String names the state. In libibverbs: ibv_port_state_str, whose words differ.
func (s PortState) String() string { return nameOf(s, "", "DOWN", "INIT", "ARMED", "ACTIVE") }

// PortInfo describes a port. In libibverbs: struct ibv_port_attr.
type PortInfo struct {
	Port       int
	State      PortState  // state
	LinkLayer  LinkLayer  // link_layer
	LID, SMLID LID        // lid, sm_lid: 0 on RoCE
	LMC        uint8      // lmc
	MTU        int        // active_mtu: in bytes
	Megabits   int        // a second, nominally
	IP         netip.Addr // the first, or 0.0.0.0 while the port has none
	GIDs       []GID      // ibv_query_gid: by index
	PKeys      []PKey     // ibv_query_pkey: by index

	// How many packets the port has refused for their keys.
	PKeyViolations, QKeyViolations uint64 // bad_pkey_cntr, qkey_viol_cntr
}

// Port describes a port as it is now. Port 0 stands for the first that is active.
// In libibverbs: ibv_query_port, ibv_query_gid and ibv_query_pkey.
func (d *Device) Port(port int) (PortInfo, error) {
	n := rangeChecker{op: "query a port"}
	c := goapi.QueryPort{Port: n.port(port)}
	if err := n.call(d, &c); err != nil {
		return PortInfo{}, err
	}
	info := PortInfo{
		Port: int(c.Port), State: PortState(c.State), LID: LID(c.LID), SMLID: LID(c.SMLID), LMC: c.LMC, MTU: c.MTU,
		Megabits: c.Megabits, IP: c.IP, PKeyViolations: c.PKeyViolations, QKeyViolations: c.QKeyViolations,
	}
	if c.RoCE {
		info.LinkLayer = RoCE
	}
	for _, gid := range c.GIDs {
		info.GIDs = append(info.GIDs, GID(gid))
	}
	for _, key := range c.PKeys {
		info.PKeys = append(info.PKeys, PKey(key))
	}
	return info, nil
}
