package rdmacm

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// LoadAlternate asks the SA for a path from another port of the ID's adapter, or to another of the peer's, and
// reports AlternateLoaded or AlternateError. Before Connect the path goes with the request. Once connected the
// peer is asked to load it, and QPAttr for RTS then gives the attributes that arm it. Linux's rdma_cm has no
// such call; only Go programs use it.
func (id *ID) LoadAlternate(source, destination wire.GID, timeout time.Duration) error {
	if err := id.requireState("load an alternate path", StateRouteResolved, StateConnect); err != nil {
		return err
	}
	port := id.host.portWithGID(source)
	switch {
	case id.port.IsRoCE():
		return why.Errorf(unix.EOPNOTSUPP, "load an alternate path: RoCE has none")
	case port == nil || port.Node != id.port.Node:
		return why.Errorf(unix.EINVAL, "load an alternate path: no port of %v has GID %v", id.port.Node, source)
	case id.cancel != nil:
		return why.Errorf(unix.EBUSY, "load an alternate path: the last one is still being resolved")
	}
	return id.queryPath(source, destination, timeout, func(p cm.Path, err error) {
		if err == nil && p.MTU > id.paths[0].MTU {
			p.MTU = id.paths[0].MTU // a QP has one MTU for both paths
		}
		switch {
		case err != nil:
		case id.state == StateRouteResolved:
			id.paths = []cm.Path{id.paths[0], p}
			id.emit(Event{Kind: AlternateLoaded})
		default:
			err = id.conn.SendLAP(p, nil)
		}
		if err != nil {
			id.fail(AlternateError, err)
		}
	})
}

// GIDOf returns the GID that LoadAlternate needs for a port's IP address.
func (h *Host) GIDOf(ip netip.Addr) (wire.GID, error) {
	port := h.Network.PortAt(ip.Unmap())
	if port == nil {
		return wire.GID{}, why.Errorf(unix.EADDRNOTAVAIL, "no node has the address %v", ip)
	}
	return gidFor(port, ip), nil
}

// AnswerAlternate responds to an AlternateRequest with an APR. If the status is success, QPAttr for RTS then
// gives the attributes that arm the path.
func (id *ID) AnswerAlternate(status cm.APRStatus) error {
	return id.changePaths("answer for an alternate path", func() error { return id.conn.SendAPR(status, nil) })
}

// NotifyPathMig says that the QP has migrated to its alternate path (rdma_notify with IB_EVENT_PATH_MIG).
func (id *ID) NotifyPathMig() error {
	return id.changePaths("migrate", func() error { return id.conn.NotifyPathMig() })
}

func (id *ID) changePaths(operation string, change func() error) error {
	if err := id.requireState(operation, StateConnect); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	id.port, id.paths = id.conn.Port(), id.conn.Paths()
	return nil
}

func (id *ID) handleAPR(e cm.APRReceived) {
	if e.Status != cm.APRSuccess {
		err := why.Errorf(unix.ECONNREFUSED, "%s did not load the alternate path: %v", id.peerName(), e.Status)
		id.report(why.Event, Event{Kind: AlternateError, Err: err, Code: uint16(e.Status)})
		return
	}
	id.paths = id.conn.Paths()
	id.emit(Event{Kind: AlternateLoaded})
}
