// Package umad is /dev/infiniband/umadN, through which programs send and receive
// management datagrams, and issmN, which marks the port of a subnet manager.
package umad

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/sma"
)

// ABIVersion is the content of /sys/class/infiniband_mad/abi_version.
const ABIVersion = 5

// Devices are the umad and issm devices of all of a fabric's ports.
type Devices struct {
	layer    *agent.Layer
	sma      *sma.Agents
	managers map[*fabric.Port]bool // the ports whose issm is open
}

// NewDevices returns the devices of the layer's fabric.
func NewDevices(l *agent.Layer, s *sma.Agents) *Devices {
	return &Devices{layer: l, sma: s, managers: map[*fabric.Port]bool{}}
}

// Open opens a port's umad device.
func (d *Devices) Open(c linux.Caller, port *fabric.Port, number linux.DeviceNumber) (linux.File, error) {
	return newFile(d.layer, port, c.Program(), number), nil
}

// OpenSM opens a port's issm device, which one program at a time may hold.
func (d *Devices) OpenSM(_ linux.Caller, port *fabric.Port, number linux.DeviceNumber) (linux.File, error) {
	if d.managers[port] {
		return nil, linux.ErrWouldBlock
	}
	d.managers[port] = true
	d.sma.SetIsSM(port, true)
	return &smFile{Base: linux.Base{Device: number}, devices: d, port: port}, nil
}

type smFile struct {
	linux.Base
	devices *Devices
	port    *fabric.Port
}

func (f *smFile) Close() {
	delete(f.devices.managers, f.port)
	f.devices.sma.SetIsSM(f.port, false)
}
