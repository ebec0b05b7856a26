package mlx4

import (
	"fmt"

	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A translation entry is a page's address, with this bit set: see mlx4_set_page.
const (
	MTTSize    = 8
	MTTPresent = 1
)

// readFastRegistration reads a struct mlx4_wqe_fmr_seg and the list of pages that it points to. The list's length follows from the range.
func (q *sendQueue) readFastRegistration(wr *work.SendRequest, s []byte) {
	const localWrite = 1 << 28
	b, rights, key := &wr.Binding, be.Uint32(s), wire.Key(be.Uint32(s[4:]))
	b.Key, b.NewKey, b.Addr, b.Length = key, key, be.Uint64(s[16:]), be.Uint64(s[24:])
	b.Access = mellanox.RemoteRights(rights) | mellanox.FlagIf(rights&localWrite, work.LocalWrite)
	shift := be.Uint32(s[36:])
	if shift > MaxPageShift {
		wr.Malformed = fmt.Sprintf("its pages have 2^%d bytes, and the largest have 2 GiB", shift)
		return
	}
	b.PageSize = 1 << shift
	// A list that is cut short here is then refused as too long, or as too short for the range.
	longest := uint64(q.Context.File.Adapter.Model.MaxPageListLen) + 1
	length := min(max(b.Length, 1), longest<<shift)
	pages := min((b.Addr%b.PageSize+length-1)>>shift+1, longest)
	list, at := q.Context.Copier.Scratch(int(pages)*MTTSize), mellanox.At(q.pageLists, be.Uint64(s[8:]))
	if ok := q.Context.Copier.Read(at, list); !ok {
		wr.Malformed = fmt.Sprintf("its list of %d pages, at %#x, is not in memory", pages, at.Addr)
		return
	}
	for ; len(list) > 0; list = list[MTTSize:] {
		b.Pages = append(b.Pages, be.Uint64(list)&^MTTPresent)
	}
}

// MaxPageShift is that of the largest page, of 2 GiB.
const MaxPageShift = 31
