package fabric

import "iter"

// EndPorts yields the ports that have addresses, in the order of Nodes: every
// port of an adapter or router, and port 0 of a switch.
func (f *Fabric) EndPorts() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for _, n := range f.Nodes {
			ports := n.Ports[1:]
			if n.Kind == Switch {
				ports = n.Ports[:1]
			}
			for i := range ports {
				if !yield(&ports[i]) {
					return
				}
			}
		}
	}
}
