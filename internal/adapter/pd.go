package adapter

// PD is a protection domain.
type PD struct {
	object
	users    int
	reserved *mkey // nil unless the reserved lkey is valid in it
}

// AllocPD returns a new protection domain.
func (c *Context) AllocPD() (*PD, error) {
	if err := c.checkFault("alloc_pd", nil); err != nil {
		return nil, err
	}
	a := c.Adapter
	if err := a.checkLimit("protection domains", a.live.PDs, a.Model.MaxPD); err != nil {
		return nil, err
	}
	pd := &PD{object: c.newObject()}
	c.pds.add(pd)
	a.live.PDs++
	return pd, nil
}

// Users returns how many objects lie in the domain.
func (pd *PD) Users() int { return pd.users }

// Dealloc frees a domain that is empty.
func (pd *PD) Dealloc() error {
	if err := pd.Context.checkFault("dealloc_pd", nil); err != nil {
		return err
	}
	if pd.users > 0 {
		return busy("the protection domain still holds %d regions, windows, queues or address handles", pd.users)
	}
	delete(pd.Context.pds, pd)
	pd.Context.Adapter.live.PDs--
	return nil
}
