// Package machine names and numbers a host's devices as Linux would, so that
// sysfs, netlink and /dev agree on them.
package machine

import (
	"fmt"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/linux/umad"
	"github.com/softib/softib/internal/linux/uverbs"
)

// Linux's numbers for the files in /dev/infiniband.
const (
	infinibandMajor = 231
	firstUmadMinor  = 0
	firstIssmMinor  = 64
	firstVerbsMinor = 192
)

const VerbsABIVersion, MADABIVersion = 6, umad.ABIVersion

// Machine is a host as its programs see it.
type Machine struct {
	Host              *cluster.Host
	Devices           []*Device
	ConnectionManager *CharacterDevice

	files map[string]*CharacterDevice
}

// Device is an adapter.
type Device struct {
	Name  string
	Index int // in Machine.Devices
	Node  *fabric.Node
	Ports []*Port // port 1 first
	Verbs *CharacterDevice

	host *cluster.Host
}

// CharacterDevice is a file in /dev/infiniband.
type CharacterDevice struct {
	Name       string
	Number     linux.DeviceNumber
	ABIVersion int
	DriverID   uint32 // selects a verbs device's provider

	open func(linux.Caller, linux.DeviceNumber) (linux.File, error)
}

// Open opens the device.
func (d *CharacterDevice) Open(c linux.Caller) (linux.File, error) { return d.open(c, d.Number) }

// Drivers holds what all the machines of a cluster share.
type Drivers struct {
	mads *umad.Devices
}

// NewDrivers returns the drivers for a cluster.
func NewDrivers(c *cluster.Cluster) *Drivers {
	return &Drivers{mads: umad.NewDevices(c.MADs, c.SMA)}
}

// New returns the machine of a host.
func New(h *cluster.Host, drivers *Drivers) *Machine {
	m := &Machine{Host: h, files: map[string]*CharacterDevice{}}
	for i, node := range h.Nodes {
		d := &Device{Name: cluster.DeviceName(i), Index: i, Node: node, host: h}
		d.Verbs = m.add("uverbs", i, firstVerbsMinor, CharacterDevice{
			ABIVersion: uverbs.DriverABIVersion, DriverID: uverbs.DriverID,
			open: func(_ linux.Caller, number linux.DeviceNumber) (linux.File, error) {
				device := uverbs.Device{Adapter: h.Adapters()[i], Number: number}
				for _, p := range d.Ports {
					device.Interfaces = append(device.Interfaces, p.Interface.Index)
				}
				return device.Open(), nil
			},
		})
		m.Devices = append(m.Devices, d)
	}
	device := 0
	for i, port := range h.Ports {
		if port.Node != h.Nodes[device] {
			device++
		}
		m.addPort(m.Devices[device], port, i, drivers)
	}
	return m
}

func (m *Machine) addPort(d *Device, port *fabric.Port, index int, drivers *Drivers) {
	p := &Port{Port: port, Device: d, Interface: InterfaceOf(m.Host, index)}
	p.MAD = m.add("umad", index, firstUmadMinor, CharacterDevice{
		ABIVersion: umad.ABIVersion,
		open: func(c linux.Caller, number linux.DeviceNumber) (linux.File, error) {
			return drivers.mads.Open(c, port, number)
		},
	})
	if !port.IsRoCE() {
		p.SM = m.add("issm", index, firstIssmMinor, CharacterDevice{
			ABIVersion: umad.ABIVersion,
			open: func(c linux.Caller, number linux.DeviceNumber) (linux.File, error) {
				return drivers.mads.OpenSM(c, port, number)
			},
		})
	}
	d.Ports = append(d.Ports, p)
}

func (m *Machine) add(kind string, index, firstMinor int, d CharacterDevice) *CharacterDevice {
	// Each kind has 64 fixed minors. Later ones go to another major, as in Linux.
	const fixed, firstDynamicMajor = 64, 234
	d.Name = fmt.Sprint(kind, index)
	d.Number = linux.DeviceNumber{Major: infinibandMajor, Minor: uint32(firstMinor + index)}
	if index >= fixed {
		d.Number = linux.DeviceNumber{Major: uint32(firstDynamicMajor + firstMinor/fixed), Minor: uint32(index - fixed)}
	}
	m.files[d.Name] = &d
	return &d
}

// File returns a file of /dev/infiniband by its name there, or nil.
func (m *Machine) File(name string) *CharacterDevice { return m.files[name] }

func (d *Device) Firmware() string     { return "1.0.0" }
func (d *Device) Capabilities() uint64 { return 0 }
