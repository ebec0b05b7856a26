package wire

import "fmt"

// Width is a link's width, in the encoding of PortInfo.
type Width uint8

// The link widths.
const (
	Width1x  Width = 1
	Width4x  Width = 2
	Width8x  Width = 4
	Width12x Width = 8
	Width2x  Width = 16
)

var lanes = map[Width]int{Width1x: 1, Width2x: 2, Width4x: 4, Width8x: 8, Width12x: 12}

// Lanes returns the number of lanes, or 0 for a value that is no width.
func (w Width) Lanes() int { return lanes[w] }

func (w Width) String() string { return fmt.Sprintf("%dx", w.Lanes()) }

// Speed is a lane's speed, in the encoding of ibv_query_port. Faster is larger.
type Speed uint16

// The lane speeds.
const (
	SDR Speed = 1 << iota
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

var speeds = map[Speed]struct {
	name     string
	megabits int
}{
	SDR: {"SDR", 2500}, DDR: {"DDR", 5000}, QDR: {"QDR", 10000}, FDR10: {"FDR10", 10000}, FDR: {"FDR", 14000},
	EDR: {"EDR", 25000}, HDR: {"HDR", 50000}, NDR: {"NDR", 100000}, XDR: {"XDR", 200000},
}

// Megabits returns one lane's nominal rate in Mb/s, as Linux reports it.
func (s Speed) Megabits() int { return speeds[s].megabits }

func (s Speed) String() string { return speeds[s].name }

// Rate is a link's width and speed.
type Rate struct {
	Width Width
	Speed Speed
}

// DefaultRate is the rate of a link whose topology names none.
var DefaultRate = Rate{Width: Width4x, Speed: EDR}

// Megabits returns the link's nominal rate in Mb/s.
func (r Rate) Megabits() int { return r.Width.Lanes() * r.Speed.Megabits() }

// DataMegabits returns what the link carries once its encoding is taken off. Up to QDR that is 8b/10b, and FDR
// signals at 14.0625 Gb/s with 64b/66b. The other nominal rates, and all of Ethernet's, are net already.
func (r Rate) DataMegabits(isEthernet bool) float64 {
	switch {
	case isEthernet:
	case r.Speed <= QDR:
		return float64(r.Megabits()) * 8 / 10
	case r.Speed == FDR:
		return float64(r.Width.Lanes()) * 14062.5 * 64 / 66
	}
	return float64(r.Megabits())
}

// Negotiate returns the best rate that two ends both reach.
func (r Rate) Negotiate(o Rate) Rate {
	if o.Width.Lanes() < r.Width.Lanes() {
		r.Width = o.Width
	}
	r.Speed = min(r.Speed, o.Speed)
	return r
}

func (r Rate) String() string { return r.Width.String() + r.Speed.String() }
