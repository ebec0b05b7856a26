package adapter

import (
	"cmp"
	"math"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// This file has the regions and windows of a guest, whose driver has pinned the pages and chosen the keys.

// MRContext is a region as a driver describes it to the card.
type MRContext struct {
	Key wire.Key
	// The byte that work requests know as IOVA lies at Addr in Space.
	Space              memory.Space
	Addr, IOVA, Length uint64
	Access             work.Access
	// MaxPages, if not 0, makes it a region for fast registration, whose pages will lie in Space.
	MaxPages int
}

func (a *Adapter) checkChosenKey(key wire.Key) error {
	if key.Index() == 0 || a.keys.mkeys[key.Index()] != nil {
		return invalid("the index of key %v is 0, or is in use", key)
	}
	return nil
}

// LoadMR returns the region that a driver has described.
func (pd *PD) LoadMR(r MRContext) (*MR, error) {
	if err := pd.Context.checkFault("reg_mr", nil); err != nil {
		return nil, err
	}
	a := pd.Context.Adapter
	if err := cmp.Or(a.checkAccess(r.Access), a.checkMRLimit(), a.checkChosenKey(r.Key)); err != nil {
		return nil, err
	}
	if r.MaxPages == 0 {
		return pd.newMR(mkey{key: r.Key, valid: true, access: r.Access, iova: r.IOVA, length: r.Length, memory: memory.ByAddress(r.Space, r.Addr)}), nil
	}
	// The extents are made now, so that the check of the heap counts them.
	maxPages := min(r.MaxPages, a.Model.MaxPageListLen)
	mr := pd.newMR(mkey{key: r.Key, memory: memory.ByAddress(r.Space, 0), extents: make([]extent, 0, maxPages)})
	mr.maxPages = maxPages
	return mr, nil
}

// LoadMW is AllocMW for a driver that chooses the key.
func (pd *PD) LoadMW(kind WindowType, key wire.Key) (*MW, error) {
	if err := pd.Context.Adapter.checkChosenKey(key); err != nil {
		return nil, err
	}
	return pd.allocMW(kind, key)
}

// AllowReservedLKey makes a key stand for all of a space in the SGEs of the domain's queues. No peer can use it.
func (pd *PD) AllowReservedLKey(key wire.Key, space memory.Space) {
	pd.reserved = &mkey{key: key, valid: true, access: work.LocalWrite, pd: pd, length: math.MaxUint64, memory: memory.ByAddress(space, 0)}
}

// IsValid reports false for a window or a fast-registration region that maps nothing now.
func (mk *mkey) IsValid() bool { return mk.valid }
