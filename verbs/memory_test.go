package verbs_test

import (
	"runtime"
	"slices"
	"syscall"
	"testing"
	"weak"

	"github.com/softib/softib/verbs"
)

func TestWindows(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		bind := func(key verbs.Key) verbs.Remote {
			at := verbs.Remote{Addr: b.mr.Remote(page).Addr, Key: key}
			binding := verbs.Binding{Key: key, Region: b.mr.Key(), Addr: at.Addr, Length: 100, Access: verbs.RemoteWrite}
			equal(t, "opcode", b.do(verbs.SendRequest{Op: verbs.OpBindWindow, Bind: &binding}).Op, verbs.OpBindWindow)
			return at
		}
		one := must(b.pd.AllocMW(verbs.WindowType1))
		old := bind(one.Key().Next())
		a.do(a.write(0, 100, old))
		sameBytes(t, "through the window", b.buf[page:][:100], a.buf[:100])
		wantError(t, b.mr.Close(), syscall.EBUSY, "windows")
		bind(old.Key.Next())
		wantError(t, a.try(a.write(0, 100, old)), verbs.RemoteAccessError, "stale")

		reconnect(a, b)
		two := bind(must(b.pd.AllocMW(verbs.WindowType2)).Key().Next())
		a.do(a.write(0, 100, two))
		b.receive(1, 0, 0)
		a.do(verbs.SendRequest{Op: verbs.OpSendInvalidate, Invalidate: two.Key})
		c := b.succeed()
		equal(t, "invalidated", [...]any{c.Flags, c.Invalidated}, [...]any{verbs.HasInvalidated, two.Key})
		wantError(t, a.try(a.write(0, 100, two)), verbs.RemoteAccessError, "invalidated")
	})
}

func TestOnDemandAndZeroBasedRegions(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		for _, extra := range []verbs.Access{verbs.OnDemand, verbs.ZeroBased, verbs.OnDemand | verbs.ZeroBased} {
			buf := make([]byte, 3*page)
			mr := must(b.pd.Register(buf[5:], allAccess|extra))
			equal(t, "starts at 0", mr.Remote(0).Addr == 0, extra&verbs.ZeroBased != 0)
			a.do(a.write(0, 2*page, mr.Remote(10)))
			a.do(verbs.SendRequest{Op: verbs.OpRead, SGEs: a.sges(4*page, 2*page+1), Remote: mr.Remote(9)})
			sameBytes(t, "written", buf[15:][:2*page], a.buf[:2*page])
			sameBytes(t, "read", a.buf[4*page:][:2*page+1], buf[14:][:2*page+1])
		}
	})
}

// pagesOf returns the DMA addresses of some of a buffer's pages.
func pagesOf(dma *verbs.DMABuffer, numbers ...int) (pages []uint64) {
	for _, n := range numbers {
		pages = append(pages, dma.Addr(n*page))
	}
	return pages
}

func TestFastRegistration(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		dma, fast := must(b.device.MapDMA(b.buf)), must(b.pd.AllocFastMR(3))
		at := verbs.Remote{Addr: 0x70000 + 100, Key: fast.Key().Next()}
		good := verbs.Binding{Key: at.Key, Addr: at.Addr, Length: 2 * page, Access: verbs.LocalWrite | verbs.RemoteWrite, Pages: pagesOf(dma, 5, 2, 9), PageSize: page}
		register := func(binding verbs.Binding) verbs.SendRequest {
			return verbs.SendRequest{Op: verbs.OpFastRegister, Bind: &binding}
		}
		invalidate := func(key verbs.Key) verbs.SendRequest {
			return verbs.SendRequest{Op: verbs.OpLocalInvalidate, Invalidate: key}
		}
		equal(t, "opcode", b.do(register(good)).Op, verbs.OpFastRegister)
		want := slices.Clone(b.buf)
		copy(want[5*page+100:6*page], a.buf)
		copy(want[2*page:3*page], a.buf[page-100:])
		copy(want[9*page:][:100], a.buf[2*page-100:])
		a.do(a.write(0, 2*page, at))
		sameBytes(t, "scattered pages", b.buf, want)

		// In one list, each request sees the mapping that was made just before it.
		second := verbs.Binding{Key: at.Key.Next(), Length: page, Pages: pagesOf(dma, 11), PageSize: page}
		third := verbs.Binding{Key: second.Key.Next(), Length: page, Pages: pagesOf(dma, 12), PageSize: page}
		b.ok(b.qp.PostSend(
			invalidate(at.Key), register(second),
			verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{{Length: page, Key: second.Key}}, Remote: a.mr.Remote(4 * page)},
			invalidate(second.Key), register(third),
			verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{{Length: page, Key: third.Key}}, Remote: a.mr.Remote(5 * page)},
		))
		for range 6 {
			b.succeed()
		}
		sameBytes(t, "gathered pages", a.buf[4*page:6*page], b.buf[11*page:13*page])
		wantError(t, a.try(a.write(0, 1, at)), verbs.RemoteAccessError, "stale")

		reconnect(a, b)
		wantError(t, b.try(register(good)), verbs.BindError, "invalidate it first")
		reconnect(a, b)
		a.receive(1, 0, 0)
		b.receive(1, 0, 0)
		a.do(verbs.SendRequest{Op: verbs.OpSendInvalidate, Invalidate: third.Key})
		equal(t, "invalidated by the peer", b.succeed().Invalidated, third.Key)
		for words, spoil := range map[string]func(*verbs.Binding){
			"takes 1 to 3":        func(b *verbs.Binding) { b.Pages = pagesOf(dma, 1, 2, 3, 4) },
			"not aligned":         func(b *verbs.Binding) { b.Pages = []uint64{dma.Addr(1), 0, 0} },
			"do not hold":         func(b *verbs.Binding) { b.Length = 3 * page },
			"not a power of two":  func(b *verbs.Binding) { b.PageSize = 5000 },
			"need LOCAL_WRITE":    func(b *verbs.Binding) { b.Access = verbs.RemoteWrite },
			"for fast registrati": func(x *verbs.Binding) { x.Key = b.mr.Key() },
		} {
			bad := good
			spoil(&bad)
			reconnect(a, b)
			wantError(t, b.try(register(bad)), verbs.BindError, words)
		}
		reconnect(a, b)
		good.Pages = make([]uint64, 9)
		wantError(t, b.qp.PostSend(register(good)), syscall.EINVAL, "made with Pages 8")
		wantError(t, b.try(invalidate(b.mr.Key())), verbs.LocalOperationError, "cannot be invalidated")
	})
}

func TestFMR(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		dma := must(b.device.MapDMA(b.buf))
		config := verbs.FMRConfig{Access: verbs.LocalWrite | verbs.RemoteWrite, PageSize: page, MaxPages: 2, MaxMaps: 3}
		fmr := must(b.pd.AllocFMR(config))
		const iova = 1 << 20
		var keys []verbs.Key
		for i := range config.MaxMaps {
			key := must(fmr.Map(pagesOf(dma, 8+i, i), iova))
			equal(t, "the key is new", slices.Contains(keys, key), false)
			keys = append(keys, key)
			a.do(a.write(i, 2*page, verbs.Remote{Addr: iova, Key: key}))
			sameBytes(t, "pages", slices.Concat(b.buf[(8+i)*page:][:page], b.buf[i*page:][:page]), a.buf[i:][:2*page])
		}
		wantError(t, errorOf(fmr.Map(pagesOf(dma, 0), iova)), syscall.EINVAL, "mapped 3 times")
		wantError(t, fmr.Close(), syscall.EBUSY, "still mapped")
		wantError(t, a.try(a.write(0, 1, verbs.Remote{Addr: iova, Key: keys[0]})), verbs.RemoteAccessError, "stale")

		reconnect(a, b)
		b.ok(fmr.Unmap())
		wantError(t, a.try(a.write(0, 1, verbs.Remote{Addr: iova, Key: keys[2]})), verbs.RemoteAccessError, "not bound")
		wantError(t, errorOf(fmr.Map(pagesOf(dma, 0, 1, 2), iova)), syscall.EINVAL, "takes 1 to 2")
		wantError(t, errorOf(fmr.Map(pagesOf(dma, 0), iova+1)), syscall.EINVAL, "not aligned")
		equal(t, "the key after an unmap is new", slices.Contains(keys, must(fmr.Map(pagesOf(dma, 0), iova))), false)
		b.ok(fmr.Unmap())
		b.ok(fmr.Close())
		config.MaxMaps = b.device.Info().MaxFMRMaps + 1
		wantError(t, errorOf(b.pd.AllocFMR(config)), syscall.EINVAL, "max_maps")
	})
}

func TestPhysicalRegion(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		x, y := make([]byte, 5000), make([]byte, 5000)
		first, second := must(b.device.MapDMA(x)), must(b.device.MapDMA(y))
		mr := must(b.pd.RegisterPhysical([]verbs.Extent{{Addr: second.Addr(7), Length: 4993}, {Addr: first.Addr(0), Length: 100}}, 0x1234, allAccess))
		equal(t, "address", mr.Remote(0).Addr, 0x1234)
		a.do(a.write(0, 5093, mr.Remote(0)))
		sameBytes(t, "extents", slices.Concat(y, x), slices.Concat(make([]byte, 7), a.buf[:5093], make([]byte, 4900)))
		wantError(t, a.try(a.write(0, 5094, mr.Remote(0))), verbs.RemoteAccessError, "ends 1 bytes past")
		wantError(t, errorOf(b.pd.RegisterPhysical(nil, 0, 0)), syscall.EINVAL, "at least one")
	})
}

func TestDMARegionReachesOnlyMappedBuffers(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		key := must(b.pd.RegisterDMA(allAccess)).Key()
		whole := make([]byte, 300)
		dma := must(b.device.MapDMA(whole[100:200]))
		a.do(a.write(0, 100, verbs.Remote{Addr: dma.Addr(0), Key: key}))
		b.do(verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{{Addr: dma.Addr(0), Length: 100, Key: key}}, Remote: a.mr.Remote(page)})
		sameBytes(t, "there and back", a.buf[page:][:100], a.buf[:100])

		before := slices.Clone(b.buf)
		for i, addr := range []uint64{dma.Addr(93), dma.Addr(-1), b.mr.Remote(0).Addr, 0, dma.Addr(0)} {
			if i == 4 {
				b.ok(dma.Close())
			}
			wantError(t, a.try(a.write(0, 8, verbs.Remote{Addr: addr, Key: key})), verbs.RemoteAccessError, "not within a mapped buffer")
			reconnect(a, b)
		}
		sameBytes(t, "the buffer's neighbours", slices.Concat(whole[:100], whole[200:]), make([]byte, 200))
		sameBytes(t, "memory that is not mapped", b.buf, before)
		wantError(t, errorOf(b.device.MapDMA(nil)), syscall.EINVAL, "0 bytes")
	})
}

//go:noinline
func growStack(depth int) byte {
	var pad [1024]byte
	pad[depth%len(pad)] = 1
	if depth == 0 {
		return 0
	}
	return growStack(depth-1) + pad[0]
}

func TestRegisteredMemoryNeitherMovesNorDies(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		var local [64]byte
		at := must(b.pd.Register(local[:], allAccess)).Remote(0)
		growStack(1000)
		a.do(a.write(0, 64, at))
		equal(t, "a local array after the stack has grown", local, [64]byte(a.buf))

		for name, hold := range map[string]func([]byte) func() error{
			"region":     func(buf []byte) func() error { return must(b.pd.Register(buf, allAccess)).Close },
			"DMA buffer": func(buf []byte) func() error { return must(b.device.MapDMA(buf)).Close },
		} {
			buf := make([]byte, page)
			alive, release := weak.Make(&buf[0]), hold(buf)
			runtime.GC()
			equal(t, name+" keeps its memory", alive.Value() != nil, true)
			b.ok(release())
			// One collection may not do: in a goroutine that Go has preempted, the buffer's address may pass for a pointer.
			for i := 0; i < 20 && alive.Value() != nil; i++ {
				runtime.GC()
			}
			equal(t, name+" lets go of it", alive.Value() == nil, true)
		}
	})
}
