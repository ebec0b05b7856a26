package adapter

import (
	"fmt"
	"math"
	"syscall"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const pageSize = 4096

// MR is a memory region.
type MR struct {
	object
	grant
	windows  int
	maxPages int // if it is for fast registration
}

// Key returns the region's L_Key, which is its R_Key too.
func (mr *MR) Key() wire.Key { return mr.key }

// PD returns the region's protection domain.
func (mr *MR) PD() *PD { return mr.pd }

// Range returns the addresses by which work requests name the region.
func (mr *MR) Range() (iova, length uint64) { return mr.iova, mr.length }

// Access returns the region's rights.
func (mr *MR) Access() work.Access { return mr.access }

// checkAccess holds the rights of a region to the rules of ibv_reg_mr(3).
func (a *Adapter) checkAccess(access work.Access) error {
	const known = work.LocalWrite | work.Remote | work.WindowBind | work.ZeroBased | work.OnDemand | work.HugeTLB | work.OptionalAccess
	switch {
	case access&^known != 0:
		return invalid("the access flags have unknown bits, %#x", uint32(access&^known))
	case access&(work.RemoteWrite|work.RemoteAtomic) != 0 && access&work.LocalWrite == 0:
		return invalid("the access flags are %v: REMOTE_WRITE and REMOTE_ATOMIC need LOCAL_WRITE too", access)
	case access&work.OnDemand != 0 && !a.Model.OnDemandPaging:
		return why.Errorf(syscall.EOPNOTSUPP, "%s does not support on-demand paging", a.Name)
	case access&work.FlushPersistent != 0:
		return why.Errorf(syscall.EOPNOTSUPP, "%s has no persistent memory to flush to", a.Name)
	case access&work.FlushGlobal != 0:
		return a.need(CapFlushGlobal, "FLUSH")
	}
	return nil
}

// RegisterMR registers length bytes at addr, which work requests then know as iova.
// With OnDemand, address 0 and the largest length stand for the whole address space.
func (pd *PD) RegisterMR(space memory.Space, addr, length, iova uint64, access work.Access) (*MR, error) {
	if err := pd.Context.refuse("reg_mr", nil); err != nil {
		return nil, err
	}
	a := pd.Context.Adapter
	if err := a.roomForMR(); err != nil {
		return nil, fmt.Errorf("register %d bytes at %#x: %w", length, addr, err)
	}
	g, err := a.register(space, addr, length, iova, access)
	if err != nil {
		return nil, err
	}
	return pd.newMR(g), nil
}

func (a *Adapter) roomForMR() error { return a.roomForKey("memory regions", a.live.MRs, a.Model.MRs) }

// register returns a grant that has no key or protection domain yet.
func (a *Adapter) register(space memory.Space, addr, length, iova uint64, access work.Access) (grant, error) {
	if access&work.ZeroBased != 0 {
		iova = 0
	}
	err := a.checkAccess(access)
	switch {
	case err != nil:
	case length == 0:
		err = invalid("the length is 0")
	case length > a.Model.RegionSize:
		err = invalid("the largest region of %s is %d bytes", a.Name, a.Model.RegionSize)
	case length > math.MaxUint64-addr || length-1 > math.MaxUint64-iova:
		err = invalid("the range runs past the end of the address space")
	case access&work.ZeroBased == 0 && (addr^iova)%pageSize != 0:
		err = invalid("the iova %#x lies at another offset in its page than the address does", iova)
	}
	var region *memory.Region
	if err == nil && access&work.OnDemand == 0 {
		region, err = space.Register(addr, length, access&(work.LocalWrite|work.WindowBind) != 0)
	} else if err == nil {
		region = memory.ByAddress(space, addr)
	}
	if err != nil {
		return grant{}, fmt.Errorf("register %d bytes at %#x: %w", length, addr, err)
	}
	region.Share()
	return grant{valid: true, access: access, iova: iova, length: length, memory: region}, nil
}

func (pd *PD) newMR(g grant) *MR {
	c := pd.Context
	mr := &MR{object: c.newObject(), grant: g}
	mr.pd, mr.mr = pd, mr
	c.Adapter.keys.add(&mr.grant)
	c.mrs.add(mr)
	c.Adapter.live.MRs++
	pd.users++
	return mr
}

// Advise checks a prefetch request. Pages are reached by address, so there is nothing to fetch ahead.
func (pd *PD) Advise(sges []work.SGE, write bool) error {
	for _, sge := range sges {
		g, err := pd.localGrant(sge, write)
		if err != nil {
			return why.Errorf(syscall.EFAULT, "prefetch: %v", err)
		}
		if g.access&work.OnDemand == 0 {
			return invalid("prefetch: lkey %v was not registered with ON_DEMAND", sge.Key)
		}
	}
	return nil
}

// Deregister frees a region that no window is bound to.
func (mr *MR) Deregister() error {
	if err := mr.Context.refuse("dereg_mr", nil); err != nil {
		return err
	}
	if err := mr.checkUnbound(); err != nil {
		return err
	}
	mr.checkIdle()
	c := mr.Context
	c.Adapter.keys.remove(&mr.grant)
	mr.memory.Release()
	delete(c.mrs, mr)
	c.Adapter.live.MRs--
	mr.pd.users--
	return nil
}

func (mr *MR) checkUnbound() error {
	if mr.windows > 0 {
		return busy("%d windows are still bound to the region of key %v", mr.windows, mr.key)
	}
	return nil
}
