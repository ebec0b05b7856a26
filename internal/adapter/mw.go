package adapter

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// WindowType says how a window is bound and unbound.
type WindowType uint8

// The window types.
const (
	WindowType1 WindowType = 1 // bound again at will, and open to the whole protection domain
	WindowType2 WindowType = 2 // invalidated between binds, and open to the binding queue pair alone
)

// MW is a memory window.
type MW struct {
	object
	mkey
	kind   WindowType
	over   *MR
	offset uint64 // within over
	qp     *QP    // that bound a window of type 2
}

// Key returns the window's present R_Key.
func (w *MW) Key() wire.Key { return w.key }

// AllocMW returns a window that is not bound.
func (pd *PD) AllocMW(kind WindowType) (*MW, error) { return pd.allocMW(kind, 0) }

func (pd *PD) allocMW(kind WindowType, chosen wire.Key) (*MW, error) {
	if err := pd.Context.checkFault("alloc_mw", nil); err != nil {
		return nil, err
	}
	c, a := pd.Context, pd.Context.Adapter
	err := cmp.Or(a.requireCapability(model.CapMemWindow, "memory windows"), a.checkKeyLimit("memory windows", a.live.MWs, a.Model.MaxMW))
	switch {
	case err != nil:
	case kind == WindowType2:
		err = a.requireCapability(model.CapMemWindowType2B, "memory windows of type 2")
	case kind != WindowType1:
		err = invalid("a memory window has type 1 or 2, not %d", kind)
	}
	if err != nil {
		return nil, err
	}
	w := &MW{object: c.newObject(), kind: kind}
	w.key, w.pd, w.window = chosen, pd, w
	a.keys.add(&w.mkey, pd.Context.Program)
	c.mws.add(w)
	a.live.MWs++
	pd.users++
	return w, nil
}

// Dealloc frees the window, bound or not.
func (w *MW) Dealloc() error {
	if err := w.Context.checkFault("dealloc_mw", nil); err != nil {
		return err
	}
	c := w.Context
	w.unbind()
	c.Adapter.keys.remove(&w.mkey)
	delete(c.mws, w)
	c.Adapter.live.MWs--
	w.pd.users--
	return nil
}

func (w *MW) unbind() {
	if w.over != nil {
		w.over.windows--
	}
	w.valid, w.over, w.qp = false, nil, nil
}

// bindWindow follows rxe_check_bind_mw, which quotes the clauses (C10-72 to C10-75, o10-36.2.2, o10-37.2.30 and
// o10-37.2.40).
func (qp *QP) bindWindow(b *work.Binding) error {
	a := qp.Context.Adapter
	mk := a.keys.mkeys[b.Key.Index()]
	if mk == nil || mk.window == nil {
		return fmt.Errorf("rkey %v is not a window's", b.Key)
	}
	w := mk.window
	switch {
	case w.pd != qp.PD:
		return errors.New("the window belongs to another protection domain than the queue pair's")
	case w.kind == WindowType2 && w.valid:
		return fmt.Errorf("the window of rkey %v is of type 2 and still bound: invalidate it first", w.key)
	case w.kind == WindowType2 && b.Length == 0:
		return errors.New("a window of type 2 cannot be bound with length 0")
	case w.kind == WindowType1 && b.Access&work.ZeroBased != 0:
		return errors.New("a window of type 1 cannot be zero-based")
	case b.Length == 0:
		w.unbind()
		w.retag(b.NewKey)
		return nil
	}
	region, err := a.lookupKey(b.Region, asLKey, qp.PD)
	if err != nil {
		return err
	}
	need := work.WindowBind
	if b.Access&(work.RemoteWrite|work.RemoteAtomic) != 0 {
		need |= work.LocalWrite
	}
	if err := a.checkKeyRange(region, asLKey, b.Addr, b.Length, need); err != nil {
		return err
	}
	if region.mr == nil {
		return errors.New("a window cannot be bound to an FMR or an indirect key")
	}
	w.unbind()
	w.retag(b.NewKey)
	w.valid, w.access, w.iova, w.length = true, b.Access&work.Remote, b.Addr, b.Length
	w.over, w.offset = region.mr, b.Addr-region.iova
	w.over.windows++
	if b.Access&work.ZeroBased != 0 {
		w.iova = 0
	}
	if w.kind == WindowType2 {
		w.qp = qp
	}
	return nil
}

// invalidate ends the key of a type 2 window or a fast-registered region: see rxe_check_invalidate_mw and rxe_invalidate_mr.
func (qp *QP) invalidate(key wire.Key, byPeer bool) error {
	a := qp.Context.Adapter
	mk, err := a.lookupKey(key, asRKey, qp.pdFor(key))
	if err != nil {
		return err
	}
	name := a.describeKey(key, asRKey)
	w, mr := mk.window, mk.mr
	switch {
	case mk.indirect != nil:
		return mk.indirect.invalidate(byPeer)
	case w != nil && w.kind == WindowType2 && w.qp != qp && (byPeer || w.qp != nil && !w.qp.destroyed):
		return fmt.Errorf("%s %w", name, transport.ErrForeignWindow)
	case w != nil && w.kind == WindowType2:
		w.unbind()
	case mr == nil || mr.maxPages == 0:
		return fmt.Errorf("%s cannot be invalidated: only windows of type 2 and fast-registered regions can", name)
	case mr.windows > 0:
		return fmt.Errorf("%s still has %d windows bound to it", name, mr.windows)
	default:
		mk.valid = false
	}
	return nil
}
