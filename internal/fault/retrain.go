package fault

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// ratesLostAt returns the widths and speeds of a port that are above what a retrain rule allows.
func (r *rule) ratesLostAt(p *fabric.Port) fabric.Rates {
	best := wire.Rate{Width: cmp.Or(r.best.Width, p.MaxRate.Width), Speed: cmp.Or(r.best.Speed, p.MaxRate.Speed)}
	return p.Supported().Without(fabric.RatesUpTo(best))
}

// slows reports whether a retrain rule takes anything from a port's link.
func (r *rule) slows(p *fabric.Port) bool {
	if p.Peer == nil {
		return false
	}
	lost, full := r.ratesLostAt(p), p.FullRate()
	return lost.Widths&full.Width != 0 || lost.Speeds&full.Speed != 0
}

func (r *rule) checkSlower() error {
	if slices.ContainsFunc(r.scope.ports, r.slows) {
		return nil
	}
	p := r.scope.ports[slices.IndexFunc(r.scope.ports, hasCable)]
	return fmt.Errorf("the link at %v is %v at best, and a link can only retrain narrower or slower", p, p.FullRate())
}

// retrain brings a rule's links up again at a lower rate. It returns what brings them up at their old one.
func (in *Injector) retrain(r *rule) (undo func()) {
	ports := slices.DeleteFunc(slices.Clone(r.scope.ports), func(p *fabric.Port) bool { return !r.slows(p) })
	in.setRetrained(r, ports, true)
	text := fmt.Sprintf("%v retrained the link %v", r, hop{from: ports[0]})
	if ports[0].Phys == fabric.PhysLinkUp {
		text += fmt.Sprintf(" at %v", ports[0].Rate)
	}
	if len(ports) > 1 {
		text += fmt.Sprintf(", and %d more", len(ports)-1)
	}
	in.cluster.Fabric.Why.Record(nil, why.Event, 0, text)
	return func() { in.setRetrained(r, ports, false) }
}

func (in *Injector) setRetrained(r *rule, ports []*fabric.Port, isRetrained bool) {
	r.isRetrained = isRetrained
	plug := in.cutCables(ports, fmt.Sprintf("%v is retraining it", r))
	for _, p := range ports {
		var lost fabric.Rates // to all the rules with the same cause
		for _, other := range in.rules {
			if other.isRetrained && other.byPort == r.byPort && slices.Contains(other.scope.ports, p) {
				lost = lost.With(other.ratesLostAt(p))
			}
		}
		if r.byPort {
			changeSettings(p, p.DisabledRates.Without(r.ratesLostAt(p)).With(lost))
		} else {
			p.CableLacks = lost
		}
	}
	plug()
}

// changeSettings does what a tool on the node would, which the subnet manager hears of only by a trap.
func changeSettings(p *fabric.Port, disabled fabric.Rates) {
	before := p.Enabled()
	p.DisabledRates = disabled
	if p.Enabled().Widths != before.Widths {
		p.DispatchEvent(fabric.EnabledWidthsChanged)
	}
	if p.Enabled().Speeds != before.Speeds {
		p.DispatchEvent(fabric.EnabledSpeedsChanged)
	}
}
