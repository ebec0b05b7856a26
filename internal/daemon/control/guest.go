package control

import (
	"net"
	"os"
)

// The operations of a command that gives a node's adapters to a virtual machine.
const (
	// OpReserve keeps programs and other guests off Node until OpRelease, or until the connection ends.
	// The guest's explanations go to the attached descriptor. The result is the number of adapters.
	OpReserve Op = "reserve"
	// OpServe has the daemon accept QEMU on the attached listening socket, once for each adapter.
	// With Own, it also removes the socket's file when it releases the node.
	OpServe   Op = "serve"
	OpRelease Op = "release"
)

// Reserve keeps a node for a guest, and returns the number of adapters that the guest can have.
func (c *Client) Reserve(node string, explanations *os.File) (adapters int, err error) {
	err = c.callWithFile(Request{Op: OpReserve, Node: node}, int(explanations.Fd()), &adapters)
	return adapters, err
}

// Serve has the daemon serve the reserved node's adapters on a socket. A temporary
// socket's file is removed even if this process is killed.
func (c *Client) Serve(listener *net.UnixListener, isTemporary bool) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = c.callWithFile(Request{Op: OpServe, Own: isTemporary}, int(fd), nil) })
	if closed != nil {
		return closed
	}
	return err
}

// Release returns once the node is free again.
func (c *Client) Release() {
	_ = c.Call(Request{Op: OpRelease}, nil) // a fabric that has ended has no node to free
}
