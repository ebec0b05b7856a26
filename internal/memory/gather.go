package memory

// The kernel walks the page tables once for each piece, which costs more than
// copying a page. So small pieces that follow one another within a page are read
// as one, with the bytes between them.
const (
	smallPiece = 512
	minPage    = 4096
)

type gatherer struct {
	windows []Piece
	ends    []int // for each window, one past its last piece
	buffer  []byte
}

// read is Space.Read by way of another that is given fewer pieces.
func (g *gatherer) read(pieces []Piece, read func([]Piece) (int, error)) (done int, err error) {
	g.plan(pieces)
	n, err := read(g.windows)
	for i, w := range g.windows[:n] {
		if g.ends[i]-done > 1 {
			for _, p := range pieces[done:g.ends[i]] {
				copy(p.Data, w.Data[p.Addr-w.Addr:])
			}
		}
		done = g.ends[i]
	}
	return done, err
}

func (g *gatherer) plan(pieces []Piece) {
	g.windows, g.ends, g.buffer = g.windows[:0], g.ends[:0], g.buffer[:0]
	for start := 0; start < len(pieces); {
		window, end := pieces[start], start
		page, low, high := window.Addr/minPage, window.Addr, window.Addr
		for ; end < len(pieces) && pieces[end].isSmallWithin(page); end++ {
			low, high = min(low, pieces[end].Addr), max(high, pieces[end].Addr+uint64(len(pieces[end].Data)))
		}
		if end-start > 1 {
			used := len(g.buffer)
			if used+minPage > cap(g.buffer) { // the windows so far keep the old buffer
				g.buffer, used = make([]byte, 0, 2*cap(g.buffer)+minPage), 0
			}
			g.buffer = g.buffer[:used+int(high-low)]
			window = Piece{low, g.buffer[used:]}
		}
		start = max(end, start+1)
		g.windows, g.ends = append(g.windows, window), append(g.ends, start)
	}
}

func (p *Piece) isSmallWithin(page uint64) bool {
	return len(p.Data) <= smallPiece && p.Addr/minPage == page && (p.Addr+uint64(len(p.Data))-1)/minPage == page
}
