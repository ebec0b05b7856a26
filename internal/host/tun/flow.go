package tun

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// On a link that takes time, a device reads a packet only when its flow has room. The rest waits in the kernel's queue.

func (d *device) openFlow() {
	f := d.record.Port.Node.Fabric
	if f.Timing != nil {
		d.flow, d.resume.Run = f.Timing.OpenFlow(d.record.Port, d), d.readInTurn
	}
}

// Wake implements fabric.TimedSender.
func (d *device) Wake() { d.stack.hosts.Poller.Schedule(&d.resume) }

// NextPath implements fabric.TimedSender.
func (d *device) NextPath() (wire.SL, mad.RateCode) { return 0, 0 }

// Warn implements fabric.TimedSender.
func (d *device) Warn(text string) { d.log.Warn("%s", text) }

// readInTurn sends one packet if there is room. It watches the descriptor only while the device is not waiting for the link.
func (d *device) readInTurn() {
	if d.flow == nil { // the interface has gone
		return
	}
	flow, poller := d.flow, d.stack.hosts.Poller
	room, _ := flow.Grant()
	var errno unix.Errno
	if room > 0 {
		_, errno = d.readPacket()
	}
	wasHeld := d.isHeld
	d.isHeld = errno == 0
	flow.EndTurn(d.isHeld)
	if d.isHeld && !wasHeld {
		poller.Unwatch(d.fd)
	} else if wasHeld && errno == unix.EAGAIN {
		_ = poller.Watch(d.fd, unix.EPOLLIN, d.read) // it has been watched before
	}
}
