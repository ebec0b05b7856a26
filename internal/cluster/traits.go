package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// A card is a model with the limits that a topology has replaced.
type card struct {
	model  *adapter.Model
	limits []topology.Limit
}

func (c *Cluster) modelOf(n *fabric.Node) *adapter.Model { return cmp.Or(c.cards[n].model, c.Model) }

// chooseModels comes after chooseLayers, and before the links train.
func (c *Cluster) chooseModels(t *topology.Topology) (err error) {
	c.cards = map[*fabric.Node]card{}
	var last topology.Traits
	var made card
	for i, n := range c.Fabric.Nodes {
		if n.Kind != fabric.Adapter {
			continue
		}
		if traits := t.Traits[int32(i)]; traits.Model != "" || traits.Limits != nil {
			if made.model == nil || traits.Model != last.Model || !slices.Equal(traits.Limits, last.Limits) { // a range shares one
				if made, err = newCard(*c.Model, traits); err != nil {
					return err
				}
			}
			c.cards[n], last = made, traits
		}
		model := c.modelOf(n)
		if model.InfiniBandOnly && n.Has(fabric.Ethernet) {
			return fmt.Errorf("%v has a RoCE port, and the model %s has only InfiniBand", n, model.Name)
		}
		n.PKeySlots = int(cmp.Or(model.PKeys, fabric.PKeyTableLen))
		for num := range n.Ports {
			n.Ports[num].MaxMTU, n.Ports[num].MTU = model.MTU, model.MTU
			n.Ports[num].GIDs = cmp.Or(model.GUIDs, fabric.GIDTableLen)
		}
	}
	return checkPartitionsFit(c.Fabric, t.Partitions)
}

func checkPartitionsFit(f *fabric.Fabric, partitions []topology.Partition) error {
	memberships := map[wire.GUID]int{}
	for _, partition := range partitions {
		for _, guid := range slices.Concat(partition.Full, partition.Limited) {
			if partition.Key != wire.DefaultPKey.Partition() {
				memberships[guid]++
			}
		}
	}
	for p := range f.EndPorts() {
		if count := memberships[p.GUID]; count >= p.Node.PKeySlots && !p.IsRoCE() {
			return fmt.Errorf("%v is in %d partitions with the default one, and its pkey_tbl_len is %d", p, count+1, p.Node.PKeySlots)
		}
	}
	return nil
}

func newCard(model adapter.Model, traits topology.Traits) (card, error) {
	if traits.Model != "" {
		named, err := adapter.ModelNamed(traits.Model)
		if err != nil {
			return card{}, fmt.Errorf("%s: %w", traits.ModelPlace, err)
		}
		model = *named
	}
	made := card{model: &model}
	for _, l := range traits.Limits {
		if l.Copied && (model.CheckLimitName(l.Name) != nil || l.Unreadable == nil && adapter.IsUnreported(l.Name, l.Value)) {
			continue
		}
		if err := cmp.Or(l.Unreadable, model.SetLimit(l.Name, l.Value)); err != nil && l.Copied {
			return card{}, fmt.Errorf("%s: %w; a value under the adapter's key limits replaces this one", l.Place, err)
		} else if err != nil {
			return card{}, fmt.Errorf("%s: %w", l.Place, err)
		}
		made.limits = append(made.limits, l)
	}
	return made, nil
}

// chooseLayers gives ports the link layers that the topology names. Like a ConnectX's,
// an adapter's port that has none senses that of its cable's other end.
func chooseLayers(f *fabric.Fabric, t *topology.Topology) error {
	for index, traits := range t.Traits {
		n := f.Nodes[index]
		for num := range n.Ports {
			if p := n.Port(fabric.PortNum(num)); p != nil && traits.Layers != nil {
				p.Layer = fabric.LinkLayer(t.Layer(endOf(p)))
			}
		}
	}
	senses := func(p *fabric.Port) bool { return p.Node.Kind != fabric.Switch && t.Layer(endOf(p)) == 0 }
	for _, c := range t.Cables {
		switch a, b := &f.Nodes[c.A.Node].Ports[c.A.Port], &f.Nodes[c.B.Node].Ports[c.B.Port]; {
		case a.Layer == b.Layer:
		case senses(a):
			a.Layer = b.Layer
		case senses(b):
			b.Layer = a.Layer
		default:
			return fmt.Errorf("%v is %v, and is cabled to %v, which is %v: give both the same link_layer", a, a.Layer, b, b.Layer)
		}
	}
	return nil
}

// traits describes the nodes that are not of the default model and on InfiniBand.
func (c *Cluster) traits() map[int32]topology.Traits {
	var all map[int32]topology.Traits
	for i, n := range c.Fabric.Nodes {
		var t topology.Traits
		if model := c.modelOf(n); n.Kind == fabric.Adapter && (model.Name != adapter.Soft.Name || c.cards[n].model != nil) {
			t.Model, t.Limits = model.Name, c.cards[n].limits
		}
		for num := range n.Ports {
			if p := n.Port(fabric.PortNum(num)); p != nil && p == p.EndPort() && n.Has(fabric.Ethernet) {
				t.Layers = append(t.Layers, topology.LinkLayer(p.Layer))
			}
		}
		if t.Model == "" && t.Layers == nil {
			continue
		}
		if all == nil {
			all = map[int32]topology.Traits{}
		}
		all[int32(i)] = t
	}
	return all
}
