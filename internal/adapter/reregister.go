package adapter

import (
	"syscall"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// Registration is what a region was registered with.
type Registration struct {
	PD                 *PD
	Addr, Length, IOVA uint64
	Access             work.Access
}

// Registration returns what a region from RegisterMR stands for now.
func (mr *MR) Registration() Registration {
	return Registration{mr.pd, mr.memory.Addr(), mr.length, mr.iova, mr.access}
}

// Reregister makes the region's key stand for something else. If it fails, the region is as it was.
func (mr *MR) Reregister(space memory.Space, to Registration) error {
	a := mr.Context.Adapter
	if !a.Model.Reregistration {
		return why.Errorf(syscall.EOPNOTSUPP, "re-registering memory is not supported by %s", a.Name)
	}
	if err := mr.checkUnbound(); err != nil {
		return err
	}
	if err := mr.Context.refuse("reg_mr", nil); err != nil {
		return err
	}
	restore := mr.memory.Discount()
	g, err := a.register(space, to.Addr, to.Length, to.IOVA, to.Access)
	if restore(); err != nil {
		return err
	}
	mr.memory.Release()
	mr.pd.users--
	to.PD.users++
	g.key, g.pd, g.mr = mr.key, to.PD, mr
	mr.grant = g
	return nil
}

// RegistrationOf finds one of the context's regions by its key, for a provider that names its queues' buffers so.
func (c *Context) RegistrationOf(key wire.Key) (Registration, error) {
	g := c.Adapter.keys.grants[key.Index()]
	if g == nil || g.key != key || g.mr == nil || g.memory == nil || g.pd.Context != c {
		return Registration{}, invalid("lkey %v is not that of a region of this context", key)
	}
	return g.mr.Registration(), nil
}
