package fabric

import (
	"cmp"

	"github.com/softib/softib/internal/wire"
)

// Connect lays a cable between two free ports. The link trains at once.
func Connect(a, b *Port) {
	a.Peer, b.Peer = b, a
	a.trainLink()
}

// Pull pulls the port's cable.
func (p *Port) Pull() {
	if p.Peer != nil {
		p.pulled, p.Peer.pulled = true, true
		p.dropLink()
	}
}

// Plug puts a pulled cable back.
func (p *Port) Plug() {
	if p.Peer != nil {
		p.pulled, p.Peer.pulled = false, false
		p.trainLink()
	}
}

// Cut holds the port's cable down for a fault until Uncut, whatever Pull and Plug do. The port must have a cable.
func (p *Port) Cut(cause string) {
	p.PulledBy, p.Peer.PulledBy = cause, cause
	p.dropLink()
}

// Uncut brings the link back, unless its cable is also pulled by hand.
func (p *Port) Uncut() {
	p.PulledBy, p.Peer.PulledBy = "", ""
	p.trainLink()
}

// Pulled reports whether the port has a cable that is pulled, by hand or by a fault.
func (p *Port) Pulled() bool { return p.pulled || p.PulledBy != "" }

// Disable turns the port off until Enable.
func (p *Port) Disable() {
	p.Phys = PhysDisabled // first, so that those who hear of the lost link see why
	p.dropLink()
}

// StartDisabled is Disable for a machine that is starting. Its link has never been up, so neither end counts a lost one.
func (p *Port) StartDisabled() {
	p.Phys = PhysDisabled
	p.takeLinkDown(0)
}

// Enable turns the port on, and trains its link afresh.
func (p *Port) Enable() {
	p.dropLink()
	p.Phys = PhysPolling
	p.trainLink()
}

// SetState moves a port between Init, Armed and Active. Only the link takes it to and from Down.
func (p *Port) SetState(next State) {
	was := p.State
	p.State = next
	switch {
	case next == Active && was != Active:
		p.DispatchEvent(PortActive)
	case next != Active && was == Active:
		p.DispatchEvent(PortInactive)
	}
}

// trainLink brings the link up if both ends are polling and have a rate in common.
// An Ethernet port then becomes Active, since it has no subnet manager to wait for.
func (p *Port) trainLink() {
	if p.Peer == nil || p.Pulled() || p.Phys != PhysPolling || p.Peer.Phys != PhysPolling {
		return
	}
	rate, agreed := p.usable().negotiate(p.Peer.usable())
	if !agreed {
		return
	}
	ends := [...]*Port{p, p.Peer}
	for _, end := range ends {
		end.Phys, end.State = PhysLinkUp, Init
		end.Rate, end.MTU = rate, min(end.enabledMTU(), end.Peer.enabledMTU())
	}
	for _, end := range ends {
		if end.IsRoCE() {
			end.SetState(Active)
		}
		end.DispatchEvent(LinkUp)
	}
}

func (p *Port) enabledMTU() wire.MTU { return min(p.MaxMTU, cmp.Or(p.LinkMTU, p.MaxMTU)) }

func (p *Port) dropLink() { p.takeLinkDown(1) }

func (p *Port) takeLinkDown(counted uint64) {
	if p.Peer == nil || p.Peer.Phys != PhysLinkUp {
		return
	}
	p.Peer.Phys = PhysPolling
	if p.Phys != PhysDisabled {
		p.Phys = PhysPolling
	}
	ends := [...]*Port{p, p.Peer}
	for _, end := range ends {
		end.Counters.LinkDowned += counted
		end.SetState(Down)
	}
	for _, end := range ends {
		end.DispatchEvent(LinkDown)
	}
}
