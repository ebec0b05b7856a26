package host

import (
	"fmt"
	"net"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/host/userns"
	"github.com/softib/softib/internal/wire"
)

// Interface is a tun or tap device in a node, whose packets go through a port of the fabric.
type Interface struct {
	Name string
	Port *fabric.Port
	// PKey is the partition of a child interface, and 0 for the port's own.
	PKey wire.PKey
	// Hardware is the IPoIB address, which a tun cannot hold. It is nil on a tap.
	Hardware net.HardwareAddr
	// Index is set by AddInterface.
	Index int
}

func openTun() (int, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return fd, userns.Refusal(userns.OpenTun, err)
}

// AddInterface makes a device with the flags of TUNSETIFF, and returns its descriptor, which the caller must close.
// The device outlasts the descriptor, since the kernel deletes a namespace's devices much faster all together.
func (n *Node) AddInterface(i *Interface, tunFlags uint16) (fd int, err error) {
	err = n.Do(func() (err error) {
		fd, err = openTun() // the device is made in the namespace of this open
		return err
	})
	if err != nil {
		return -1, err
	}
	if err := n.attachTun(fd, i, tunFlags); err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("make the interface %s: %w", i.Name, err)
	}
	n.interfaces = append(n.interfaces, i)
	return fd, nil
}

// indexFor returns the ifindex of a port's interface. A child gets a free one that no port's interface will need.
func (n *Node) indexFor(i *Interface) int {
	if i.PKey == 0 {
		return cluster.NamespaceInterfaceIndex(slices.Index(n.Host.Ports, i.Port))
	}
	for index := cluster.NamespaceInterfaceIndex(len(n.Host.Ports)); ; index++ {
		if _, err := n.Netlink.LinkByIndex(index); err != nil {
			return index
		}
	}
}

func (n *Node) attachTun(fd int, i *Interface, tunFlags uint16) error {
	request, err := unix.NewIfreq(i.Name)
	if err != nil {
		return err
	}
	request.SetUint16(tunFlags)
	if err := unix.IoctlSetPointerInt(fd, unix.TUNSETIFINDEX, n.indexFor(i)); err != nil {
		return err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return err
	}
	if err := unix.IoctlSetInt(fd, unix.TUNSETPERSIST, 1); err != nil {
		return err
	}
	link, err := n.Netlink.LinkByName(i.Name)
	if err == nil {
		i.Index = link.Attrs().Index
	}
	return err
}

// RemoveInterface deletes a device that AddInterface made.
func (n *Node) RemoveInterface(i *Interface) {
	n.interfaces = slices.DeleteFunc(n.interfaces, func(other *Interface) bool { return other == i })
	_ = n.Netlink.LinkDel(LinkAt(i.Index)) // a program may have deleted it already
}

// Link is an interface as the kernel has it now.
type Link struct {
	Interface
	IsUp bool
}

// Links lists all the interfaces that the kernel has in the node, by their present names. Those that
// AddInterface did not make have no port.
func (n *Node) Links() ([]Link, error) {
	list, err := n.Netlink.LinkList()
	links := make([]Link, len(list))
	for i, link := range list {
		index := link.Attrs().Index
		own := slices.IndexFunc(n.interfaces, func(own *Interface) bool { return own.Index == index })
		if own >= 0 {
			links[i].Interface = *n.interfaces[own]
		}
		links[i].Name, links[i].Index = link.Attrs().Name, index
		links[i].IsUp = link.Attrs().Flags&net.FlagUp != 0
	}
	return links, err
}
