package daemon

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/topology"
)

// startFaults gives a new fabric its injector, and the rules of its topology.
func (d *daemon) startFaults(f *fabricState, t *topology.Topology) error {
	number, err := strconv.ParseUint(d.shape.Seed, 10, 64)
	if err != nil {
		return fmt.Errorf("read the seed: %w", err)
	}
	f.cluster.Fabric.Seed = seed.Seed(number)
	f.faults = fault.New(f.cluster)
	f.nodeFaults = d.startNodeFaults(f)
	if err = d.startWatching(f.faults); err != nil {
		return err
	}
	ids, err := f.faults.AddFrom(t)
	for _, id := range ids {
		f.fileRules = append(f.fileRules, f.faults.Watch(id))
	}
	return err
}

func (c *client) addFault(request control.Request) (fault.ID, error) {
	id, err := c.fabric.faults.Add(request.Rule)
	if err == nil && request.Own {
		c.rules = append(c.rules, c.fabric.faults.Watch(id))
	}
	return id, err
}

func (c *client) listFaults() control.Faults {
	list := control.Faults{Seed: c.fabric.cluster.Fabric.Seed, Rules: c.fabric.faults.Rules()}
	for _, status := range c.ownRules() {
		list.Own = append(list.Own, status())
	}
	return list
}

// ownRules are those that must fire for the client's run to pass.
func (c *client) ownRules() []func() fault.Status {
	if c.isStarter && c.lifetime == control.Private {
		return slices.Concat(c.fabric.fileRules, c.rules)
	}
	return c.rules
}

func (c *client) clearFaults(id fault.ID) error {
	if id != 0 {
		return c.fabric.faults.Remove(id)
	}
	c.fabric.faults.Clear()
	return nil
}

// endFaults removes the rules that last as long as the connection.
func (c *client) endFaults() {
	for _, status := range c.rules {
		_ = c.fabric.faults.Remove(status().ID) // fails if someone has cleared it
	}
}
