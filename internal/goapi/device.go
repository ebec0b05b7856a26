package goapi

import (
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// Open gives a session its adapter. Empty names stand for the first.
type Open struct {
	Program string `json:"program"`
	Node    string `json:"node"`   // also a result
	Device  string `json:"device"` // also a result

	GUID   uint64 `json:"guid"`
	Ports  int    `json:"ports"`
	Limits Limits `json:"limits"`
}

// Limits are the device's limits that package verbs shows, named as in struct ibv_device_attr where it has them.
type Limits struct {
	MaxQPWR        int `json:"max_qp_wr"`
	MaxCQE         int `json:"max_cqe"`
	MaxSRQWR       int `json:"max_srq_wr"`
	MaxSGE         int `json:"max_sge"`
	MaxInlineData  int `json:"max_inline_data"`
	MaxRdAtomic    int `json:"max_rd_atomic"` // the lesser of max_qp_rd_atom and max_qp_init_rd_atom
	MaxPageListLen int `json:"max_page_list_len"`
	MaxMapPerFMR   int `json:"max_map_per_fmr"`
}

func (c *Open) run(s *Session) error {
	const maxName = 64
	host, err := s.cluster.Host(c.Node)
	if err == nil {
		err = host.CheckNoGuest()
	}
	if err != nil {
		return why.Errorf(syscall.ENODEV, "%v", err)
	}
	var names []string
	for _, a := range host.Adapters() {
		names = append(names, a.Name)
	}
	i := slices.Index(names, c.Device)
	if i < 0 && c.Device != "" {
		return why.Errorf(syscall.ENODEV, "%s has no device %q, only %s", host.Name, c.Device, strings.Join(names, ", "))
	}
	a := host.Adapters()[max(i, 0)]
	name := c.Program[:min(len(c.Program), maxName)]
	if err := a.CheckOpen(&why.Program{Node: host.Name, Name: name}); err != nil {
		return err
	}
	s.host = host
	s.peer.Opened(host, name)
	s.context = a.Open(adapter.Client{
		Program: s.peer.Program, OnEvent: s.onEvent, OnRemoval: s.onRemoval, Privileged: s.peer.Privileged,
		FreesSlotsEarly: a.Model.RetiresOnPoll,
	})
	c.Node, c.Device, c.GUID, c.Ports = host.Name, a.Name, uint64(a.Node.GUID), a.Node.NumPorts()
	m := a.Model
	c.Limits = Limits{
		MaxQPWR: m.MaxQPWR, MaxCQE: m.MaxCQE, MaxSRQWR: m.MaxSRQWR, MaxSGE: m.MaxSGE, MaxInlineData: m.MaxInlineData,
		MaxRdAtomic: m.MaxRdAtomBothWays(), MaxPageListLen: m.MaxPageListLen, MaxMapPerFMR: m.MaxMapPerFMR,
	}
	return nil
}

// QueryPort describes a port. Port 0 stands for the first that is active.
type QueryPort struct {
	Port uint8 `json:"port"` // also a result

	State          uint8      `json:"state"` // enum ibv_port_state
	RoCE           bool       `json:"roce"`
	LID            uint16     `json:"lid"`
	SMLID          uint16     `json:"sm_lid"`
	LMC            uint8      `json:"lmc"`
	MTU            int        `json:"mtu"` // in bytes
	Megabits       int        `json:"megabits"`
	IP             netip.Addr `json:"ip"`
	GIDs           [][16]byte `json:"gids"`
	PKeys          []uint16   `json:"pkeys"`
	PKeyViolations uint64     `json:"pkey_violations"`
	QKeyViolations uint64     `json:"qkey_violations"`
}

func (c *QueryPort) run(s *Session) error {
	p, err := s.port(fabric.PortNum(c.Port))
	if err != nil {
		return err
	}
	*c = QueryPort{
		Port: uint8(p.Num), State: uint8(p.State), RoCE: p.IsRoCE(), MTU: p.MTU.Bytes(), Megabits: p.Rate.Megabits(), IP: p.Address(),
		PKeys: make([]uint16, len(p.PKeys)), PKeyViolations: p.Counters.PKeyViolations, QKeyViolations: p.Counters.QKeyViolations,
	}
	for i, key := range p.PKeys {
		c.PKeys[i] = uint16(key)
	}
	if !c.RoCE {
		c.LID, c.SMLID, c.LMC = uint16(p.LID), uint16(p.SMLID), p.LMC
	}
	for i := range int(p.GIDTableLen) {
		gid, inUse := p.GID(i)
		if inUse {
			c.GIDs = append(append(c.GIDs, make([][16]byte, i-len(c.GIDs))...), gid)
		}
	}
	return nil
}

// port takes 0 for the first port that is active, or failing that, the first.
func (s *Session) port(num fabric.PortNum) (*fabric.Port, error) {
	a := s.context.Adapter
	for i := 1; num == 0 && i < len(a.Node.Ports); i++ {
		if a.Node.Ports[i].State == fabric.Active {
			num = fabric.PortNum(i)
		}
	}
	return a.Port(max(num, 1))
}

// AllocPD makes a protection domain.
type AllocPD struct {
	Handle Handle `json:"handle"`
}

func (c *AllocPD) run(s *Session) error {
	pd, err := s.context.AllocPD()
	if err == nil {
		c.Handle = s.add(pd)
	}
	return err
}

// Destroy frees an object of any kind.
type Destroy struct {
	Handle Handle `json:"handle"`
}

func (c *Destroy) run(s *Session) (err error) {
	switch o := s.objects[c.Handle].(type) {
	case interface{ Destroy() error }:
		err = o.Destroy()
	case interface{ Dealloc() error }:
		err = o.Dealloc()
	case *adapter.MR:
		err = o.Deregister()
	default:
		err = ErrClosed
	}
	if err == nil {
		delete(s.objects, c.Handle)
	}
	return err
}
