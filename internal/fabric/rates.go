package fabric

import (
	"math/bits"

	"github.com/softib/softib/internal/wire"
)

// Rates is a set of widths and a set of speeds, each a mask of its type's values.
type Rates struct {
	Widths wire.Width
	Speeds wire.Speed
}

var widestFirst = [...]wire.Width{wire.Width12x, wire.Width8x, wire.Width4x, wire.Width2x, wire.Width1x}

// RatesUpTo returns a width and a speed, and all below them.
func RatesUpTo(best wire.Rate) Rates {
	r := Rates{Speeds: best.Speed<<1 - 1}
	for _, w := range widestFirst {
		if w == best.Width || r.Widths != 0 {
			r.Widths |= w
		}
	}
	return r
}

// Without returns the widths and speeds that are not in another set.
func (r Rates) Without(other Rates) Rates {
	return Rates{r.Widths &^ other.Widths, r.Speeds &^ other.Speeds}
}

// With returns the widths and speeds that are in either set.
func (r Rates) With(other Rates) Rates {
	return Rates{r.Widths | other.Widths, r.Speeds | other.Speeds}
}

// Supported returns the port's best width and speed, and all below them.
func (p *Port) Supported() Rates { return RatesUpTo(p.MaxRate) }

// Enabled returns what the port offers when its link next trains.
func (p *Port) Enabled() Rates { return p.Supported().Without(p.DisabledRates) }

func (p *Port) usable() Rates { return p.Enabled().Without(p.CableLacks) }

// FullRate returns the best rate that both ends of the port's cable support.
func (p *Port) FullRate() wire.Rate { return p.MaxRate.Negotiate(p.Peer.MaxRate) }

// IsDegraded reports whether the port's link is up, and runs below its FullRate.
func (p *Port) IsDegraded() bool {
	return p.Peer != nil && p.Phys == PhysLinkUp && p.Rate != p.FullRate()
}

// negotiate returns the best rate in both sets, if they have one in common.
func (r Rates) negotiate(other Rates) (wire.Rate, bool) {
	speeds := r.Speeds & other.Speeds
	for _, w := range widestFirst {
		if r.Widths&other.Widths&w != 0 && speeds != 0 {
			return wire.Rate{Width: w, Speed: 1 << (bits.Len16(uint16(speeds)) - 1)}, true
		}
	}
	return wire.Rate{}, false
}
