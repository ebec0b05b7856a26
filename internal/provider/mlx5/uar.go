package mlx5

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/why"
)

// A UAR has the doorbell that arms CQs, and two BlueFlame registers. A post stores the start of its last request, or all of
// it, in either half of one of those. The request is in its ring too, so the store is only a doorbell.
const (
	logUARSize    = 12
	blueFlameAt   = 0x800
	blueFlameSize = 512
	blueFlameEnd  = blueFlameAt + 2*blueFlameSize

	// maxUARs bounds the work of one look at a context's doorbells.
	maxUARs = 1024
)

// uar is one page of doorbells, with the send queues that ring there.
type uar struct {
	*mellanox.UAR
	group   *mellanox.SendGroup
	records recordPages
}

// uarNumber is a UAR's page_id, by which commands name it. UCX takes 0 for none.
func uarNumber(handle uint32) uint32 { return handle + 1 }

func (c *context) uarNumbered(number uint32) (*uar, error) {
	u := c.uars.Lookup(number - uarNumber(0))
	if u == nil {
		return nil, invalid("this context has no UAR with page_id %d", number)
	}
	return u, nil
}

func (c *context) newUAR() (handle uint32, err error) {
	if c.uars.Next() == maxUARs {
		return 0, why.Errorf(unix.ENOMEM, "this context has %d UARs, which is the most; each serves two thread domains", maxUARs)
	}
	page, err := c.takeUARPage()
	if err != nil {
		return 0, err
	}
	u := &uar{UAR: page, records: recordPages{copier: &c.Copier}}
	u.group = c.Doorbells.NewSendGroup(&u.records)
	c.Doorbells.WatchArming(page, c.ScanArmRecords)
	for offset := blueFlameAt; offset < blueFlameEnd; offset += blueFlameSize / 2 {
		c.Doorbells.WatchSends(page, offset, u.group)
	}
	return c.uars.Add(u), nil
}

func (c *context) takeUARPage() (*mellanox.UAR, error) {
	last := len(c.spareUARs) - 1
	if last < 0 {
		return mellanox.NewUAR(c.File.Arena, 1)
	}
	page := c.spareUARs[last]
	c.spareUARs = c.spareUARs[:last]
	clear(page.Bytes)
	return page, nil
}

func (c *context) allocUAR(u *provider.UData) error {
	kind := u.Attrs.Number(abi.MLX5AttrUARType)
	if kind > abi.MLX5UARNonCached {
		return why.Errorf(unix.EOPNOTSUPP, "allocate UAR: there is no type %d", kind)
	}
	handle, err := c.newUAR()
	if err != nil {
		return err
	}
	u.Attrs.SetHandle(abi.MLX5AttrUARHandle, handle)
	ioctl.SetOutput(u.Attrs, abi.MLX5AttrUARMmapOffset, mmapOffset(mmapUAR, handle))
	ioctl.SetOutput(u.Attrs, abi.MLX5AttrUARMmapLength, uint32(pageSize))
	ioctl.SetOutput(u.Attrs, abi.MLX5AttrUARPageID, uarNumber(handle))
	return nil
}

// destroyUAR does not ask whether queues still use the page, and nor does Linux. Their doorbells are then never heard.
func (c *context) destroyUAR(u *provider.UData) error {
	_, err := c.uars.Destroy(u.Attrs.Handle(abi.MLX5AttrUARHandle), func(page *uar) error {
		c.Doorbells.Unwatch(page.UAR)
		c.spareUARs = append(c.spareUARs, page.UAR)
		return nil
	})
	return err
}

func (u *uar) watch(q *sendQueue) {
	u.group.Add(q.qp.Num, q.readRecord)
	u.records.add(q)
}

func (u *uar) unwatch(q *sendQueue) {
	u.group.Remove(q.qp.Num)
	u.records.remove(q)
}
