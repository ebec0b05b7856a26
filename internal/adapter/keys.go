package adapter

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// mkey is a memory key and what it stands for: a range of addresses, the rights over it, and the memory behind.
type mkey struct {
	key    wire.Key
	valid  bool // a window or fast-registration region has a key even while it maps nothing
	access work.Access
	pd     *PD
	iova   uint64
	length uint64

	memory  *memory.Region // nil for a window and an indirect key
	extents []extent       // nil if the memory is contiguous

	mr       *MR // the one of these that the mkey is part of, unless it is an FMR's
	window   *MW
	indirect *IndirectKey
}

// extent is a contiguous part of a region that was made from a list.
type extent struct {
	end  uint64 // within the region
	addr uint64 // of its first byte, in memory
}

// retiredKeys is how many dead keys are remembered, to explain their use.
const retiredKeys = 64

// keyTable gives out keys at random, so that a stale one stays stale and a peer cannot count its way to one.
type keyTable struct {
	mkeys   map[uint32]*mkey
	recent  [2]*mkey // the last local and remote hits
	retired []wire.Key
}

func newKeyTable() keyTable { return keyTable{mkeys: map[uint32]*mkey{}} }

// checkKeyLimit is room for something that takes a key. Regions and windows draw theirs at random from one table, which must not fill.
func (a *Adapter) checkKeyLimit(what string, live, limit int) error {
	return cmp.Or(a.checkLimit(what, live, limit), a.checkLimit("keys", len(a.keys.mkeys), model.MaxKeys-model.MaxKeys/16))
}

// add keeps a key that a driver has chosen, and that checkChosenKey has passed.
func (t *keyTable) add(mk *mkey, owner *why.Program) {
	for mk.key.Index() == 0 || t.mkeys[mk.key.Index()] != nil {
		mk.key = wire.Key(owner.Draw(seed.Keys))
	}
	t.mkeys[mk.key.Index()] = mk
}

func (t *keyTable) remove(mk *mkey) {
	delete(t.mkeys, mk.key.Index())
	t.recent = [2]*mkey{}
	if len(t.retired) == retiredKeys {
		t.retired = slices.Delete(t.retired, 0, 1)
	}
	t.retired = append(t.retired, mk.key)
}

// A keyUse says whether a key came in an SGE or from a peer.
type keyUse uint8

const (
	asLKey keyUse = iota
	asRKey
)

func (a *Adapter) describeKey(key wire.Key, use keyUse) string {
	if use == asLKey {
		return fmt.Sprintf("lkey %v", key)
	}
	return fmt.Sprintf("rkey %v on %v", key, a.Node)
}

// lookupKey returns the valid mkey of a key in a protection domain. The checks follow rxe's lookup_mr.
func (a *Adapter) lookupKey(key wire.Key, use keyUse, pd *PD) (*mkey, error) {
	mk := a.keys.recent[use]
	if mk == nil || mk.key != key {
		mk = a.keys.mkeys[key.Index()]
		a.keys.recent[use] = mk
	}
	var problem string
	switch {
	case mk == nil && slices.Contains(a.keys.retired, key):
		problem = "is stale: its region or window was freed"
	case mk == nil:
		problem = "is not registered"
	case mk.key != key:
		problem = "is not current: its last byte is stale or wrong"
	case !mk.valid:
		problem = "is not bound to any memory, or was invalidated"
	case mk.pd != pd:
		problem = "belongs to another protection domain than the queue's"
	case mk.window != nil && use == asLKey:
		problem = "is a window's, which only a peer can use"
	default:
		return mk, nil
	}
	return nil, fmt.Errorf("%s %s", a.describeKey(key, use), problem)
}

// checkKeyRange says why an mkey does not cover a range.
func (a *Adapter) checkKeyRange(mk *mkey, use keyUse, addr, length uint64, need work.Access) error {
	offset := addr - mk.iova
	switch {
	case mk.covers(addr, length, need):
		return nil
	case mk.access&need != need:
		return fmt.Errorf("%s lacks %v: its access is %v", a.describeKey(mk.key, use), need&^mk.access, mk.access)
	case addr < mk.iova:
		return fmt.Errorf("it starts %d bytes before %s", mk.iova-addr, a.describeKey(mk.key, use))
	case offset > mk.length:
		return fmt.Errorf("it starts %d bytes past the end of %s", offset-mk.length, a.describeKey(mk.key, use))
	}
	return fmt.Errorf("it ends %d bytes past %s", length-(mk.length-offset), a.describeKey(mk.key, use))
}

// isPlain reports whether mk, which may be nil, is a region in one piece that passes lookupKey for this key.
// It and covers are small enough to be inlined, which spares the usual request four calls.
func (mk *mkey) isPlain(key wire.Key, pd *PD) bool {
	return mk != nil && mk.key == key && mk.valid && mk.pd == pd && mk.memory != nil && mk.extents == nil
}

// covers reports whether the mkey holds a range, with the rights it needs.
func (mk *mkey) covers(addr, length uint64, need work.Access) bool {
	offset := addr - mk.iova
	return mk.access&need == need && addr >= mk.iova && offset <= mk.length && length <= mk.length-offset
}

func localAccess(write bool) work.Access {
	if write {
		return work.LocalWrite
	}
	return 0
}

// checkLocalSGE returns the mkey that an SGE lies within.
func (pd *PD) checkLocalSGE(sge work.SGE, write bool) (*mkey, error) {
	a := pd.Context.Adapter
	if pd.reserved != nil && sge.Key == pd.reserved.key {
		return pd.reserved, a.checkKeyRange(pd.reserved, asLKey, sge.Addr, uint64(sge.Length), localAccess(write))
	}
	mk, err := a.lookupKey(sge.Key, asLKey, pd)
	if err != nil {
		return nil, err
	}
	return mk, a.checkKeyRange(mk, asLKey, sge.Addr, uint64(sge.Length), localAccess(write))
}

// localSpans appends the memory that an SGE names.
func (pd *PD) localSpans(into []memory.Span, sge work.SGE, write bool) ([]memory.Span, error) {
	mk := pd.Context.Adapter.keys.recent[asLKey]
	if mk.isPlain(sge.Key, pd) && mk.covers(sge.Addr, uint64(sge.Length), localAccess(write)) {
		return append(into, mk.memory.Span(sge.Addr-mk.iova, int(sge.Length))), nil
	}
	mk, err := pd.checkLocalSGE(sge, write)
	if err != nil {
		return nil, err
	}
	if mk.indirect != nil {
		return mk.indirect.resolve(into, asLKey, sge.Addr, int(sge.Length), localAccess(write))
	}
	return mk.spans(into, sge.Addr-mk.iova, int(sge.Length)), nil
}

// spans appends the memory of a range that has been checked, of a key that is not indirect.
func (mk *mkey) spans(into []memory.Span, offset uint64, length int) []memory.Span {
	w := mk.window
	if w != nil {
		return w.over.spans(into, w.offset+offset, length)
	}
	if mk.extents == nil {
		return append(into, mk.memory.Span(offset, length))
	}
	i := sort.Search(len(mk.extents), func(i int) bool { return mk.extents[i].end > offset })
	for ; length > 0; i++ {
		e, start := mk.extents[i], uint64(0)
		if i > 0 {
			start = mk.extents[i-1].end
		}
		n := int(min(uint64(length), e.end-offset))
		into = append(into, mk.memory.Span(e.addr+offset-start, n))
		offset, length = offset+uint64(n), length-n
	}
	return into
}

// retag gives an mkey the tag of key, and keeps its index.
func (mk *mkey) retag(key wire.Key) { mk.key = mk.key&^0xff | key&0xff }
