package connectx

import "github.com/softib/softib/internal/adapter"

// domains has the protection domains and XRC domains. They are only numbers to the driver, and no command makes
// or frees one. So the adapter has each for as long as some context names it.
type domains struct {
	pds   map[uint32]*adapter.PD
	xrcds map[uint16]*adapter.XRCD
}

// noXRCD is the domain of a shared receive queue that is not for XRC: see mlx4_ib_create_srq.
const noXRCD = reservedXRCDs

// usePD returns a protection domain. The caller must then call releasePD, whether or not it has put anything there.
func (d *Device) usePD(number uint32) (*adapter.PD, error) {
	if pd, ok := d.queues.pds[number]; ok {
		return pd, nil
	}
	pd, err := d.context.AllocPD()
	if err == nil {
		pd.Owner, d.queues.pds[number] = number, pd
	}
	return pd, err
}

// releasePD frees a domain if it is empty.
func (d *Device) releasePD(pd *adapter.PD) {
	number, isOurs := pd.Owner.(uint32) // an XRC target has a domain of its own
	if isOurs && pd.Users() == 0 && pd.Dealloc() == nil {
		delete(d.queues.pds, number)
	}
}

// useXRCD is usePD for an XRC domain.
func (d *Device) useXRCD(number uint16) (*adapter.XRCD, error) {
	if xrcd, ok := d.queues.xrcds[number]; ok {
		return xrcd, nil
	}
	xrcd, err := d.context.OpenXRCD(adapter.FileID{}, 0)
	if err == nil {
		d.queues.xrcds[number] = xrcd
	}
	return xrcd, err
}

// releaseXRCD frees a domain if it exists and is empty.
func (d *Device) releaseXRCD(number uint16) {
	xrcd := d.queues.xrcds[number]
	if xrcd != nil && xrcd.Users() == 0 && xrcd.Close() == nil {
		delete(d.queues.xrcds, number)
	}
}
