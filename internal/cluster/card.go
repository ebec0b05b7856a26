package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/topology"
)

// A card is a model with the limits that a topology has replaced.
type card struct {
	model  *model.Model
	limits []topology.Limit
	// The fields of a copied file that were not applied, and those that ask for more than the model has.
	skipped, partial []string
}

// sets reports whether the topology itself, and no copied file, gives a limit.
func (c card) sets(name string) bool {
	return slices.ContainsFunc(c.limits, func(l topology.Limit) bool { return l.Name == name && !l.Copied })
}

func (c *Cluster) modelOf(n *fabric.Node) *model.Model { return cmp.Or(c.cards[n].model, c.Model) }

// makeCards gives a card to each adapter that has a model or limits of its own.
func (c *Cluster) makeCards(t *topology.Topology) (err error) {
	c.cards = map[*fabric.Node]card{}
	var last topology.Traits
	var made card
	for i, n := range c.Fabric.Nodes {
		traits := t.Traits[int32(i)]
		if n.Kind != fabric.Adapter || traits.Model == "" && traits.Limits == nil {
			continue
		}
		if made.model == nil || traits.Model != last.Model || !slices.Equal(traits.Limits, last.Limits) { // a range shares one
			if made, err = newCard(*c.Model, traits, len(t.Partitions) > 0); err != nil {
				return err
			}
			c.warnOfSkipped(made, traits.CopiedFrom)
		}
		c.cards[n], last = made, traits
	}
	return nil
}

func newCard(m model.Model, traits topology.Traits, hasPartitions bool) (card, error) {
	if traits.Model != "" {
		named, err := model.Named(traits.Model)
		if err != nil {
			return card{}, fmt.Errorf("%s: %w", traits.ModelPlace, err)
		}
		m = *named
	}
	made := card{model: &m}
	for _, l := range traits.Limits {
		// A RoCE port's table has only the default P_Key, and partitions keep its copy on InfiniBand.
		if hasPartitions && l.Copied && l.Name == "pkey_tbl_len" && l.Value == 1 {
			made.skipped = append(made.skipped, "pkey_tbl_len (1 leaves no room for partitions)")
			continue
		}
		apply := made.setLimit
		if l.Copied {
			apply = made.copyLimit
		}
		if err := apply(l); err != nil {
			return card{}, fmt.Errorf("%s: %w", l.Place, err)
		}
	}
	return made, nil
}

func (c *card) setLimit(l topology.Limit) error {
	if l.Unreadable != nil {
		return l.Unreadable
	}
	if err := c.model.SetLimit(l.Name, l.Value); err != nil {
		return err
	}
	c.limits = append(c.limits, l)
	return nil
}

// derivedLimits follow from the others, so nothing is lost with them.
var derivedLimits = []string{"max_res_rd_atom", "max_total_mcast_qp_attach", "max_pkeys"}

// copyLimit applies a line of ibv_devinfo's output, or notes that it was skipped.
func (c *card) copyLimit(l topology.Limit) error {
	isKnown, isZero := c.model.CheckLimitName(l.Name) == nil, l.Unreadable == nil && l.Value == 0
	switch {
	case slices.Contains(derivedLimits, l.Name), !isKnown && isZero: // the card lacks it too
		return nil
	case !isKnown, isZero && model.IsUnreported(l.Name, l.Value):
		c.skipped = append(c.skipped, l.Name)
		return nil
	}
	err := c.setLimit(l)
	switch {
	case err != nil && !l.Optional:
		return fmt.Errorf("%w; a value under the adapter's key limits replaces this one", err)
	case err != nil:
		c.skipped = append(c.skipped, fmt.Sprintf("%s (%v)", l.Name, err))
	case c.model.Lacks(l.Name, l.Value):
		c.partial = append(c.partial, l.Name)
	}
	return nil
}

func (c *Cluster) warnOfSkipped(made card, file string) {
	if len(made.skipped) > 0 {
		c.warnOnce(fmt.Sprintf("%s: the copy on the model %s skips %s", file, made.model.Name, strings.Join(made.skipped, ", ")))
	}
	if len(made.partial) > 0 {
		c.warnOnce(fmt.Sprintf("%s: the copy skips what the model %s lacks of %s", file, made.model.Name, strings.Join(made.partial, ", ")))
	}
}

// warnOnce is for what many adapters may have from one file.
func (c *Cluster) warnOnce(warning string) {
	if !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
}
