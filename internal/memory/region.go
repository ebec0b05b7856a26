package memory

// Region is a range of a program's memory that an adapter may use.
type Region struct {
	space   Space
	addr    uint64
	direct  []byte   // the same bytes in our own address space, if they are there
	shared  *mapping // what direct lies in, unless it is Go's memory
	pin     *pin     // if an adapter would have pinned its pages
	windows []window // the parts that were moved, in order
	holes   []hole   // the pages that have gone since
}

// Local returns a region over memory of this process, which it keeps alive.
func Local(bytes []byte) *Region { return &Region{direct: bytes} }

// ByAddress returns the region that starts at addr, with no check that anything is mapped there.
func ByAddress(s Space, addr uint64) *Region {
	if p, ok := s.(*Process); ok {
		p.moves.onDemand = true
	}
	return &Region{space: s, addr: addr}
}

// Addr returns where the region starts in its Space.
func (r *Region) Addr() uint64 { return r.addr }

// Release gives up the region. No Span of it may be used again.
func (r *Region) Release() {
	if r.shared != nil {
		r.shared.release()
	}
	r.closeWindows()
	if r.pin != nil {
		r.pin.release()
	}
	r.direct, r.shared, r.pin = nil, nil, nil
}

// Span returns a part of the region. The caller has checked the bounds.
func (r *Region) Span(offset uint64, length int) Span { return Span{r, offset, length} }

// Span is a run of bytes within a region.
type Span struct {
	region *Region
	offset uint64
	length int
}

// Len returns the number of bytes.
func (s Span) Len() int { return s.length }

func (s Span) addr() uint64 { return s.region.addr + s.offset }

func (s Span) direct() []byte { return s.region.direct[s.offset:][:s.length] }

func (s Span) cut(at int) (head, tail Span) {
	return Span{s.region, s.offset, at}, Span{s.region, s.offset + uint64(at), s.length - at}
}
