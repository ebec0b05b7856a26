package topology

// Components is a union-find of the vertices of a graph, which are numbered from 0.
type Components []int32

// NewComponents returns so many vertices, of which none are joined.
func NewComponents(vertices int) Components {
	c := make(Components, vertices)
	for i := range c {
		c[i] = int32(i)
	}
	return c
}

// Of returns the vertex that stands for all those that are joined to v.
func (c Components) Of(v int32) int32 {
	for c[v] != v {
		c[v] = c[c[v]]
		v = c[v]
	}
	return v
}

// Join adds an edge.
func (c Components) Join(a, b int32) { c[c.Of(a)] = c.Of(b) }
