package control

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpNamespaces starts the Node of a fabric with Shape.Namespaces. The daemon sends the node's
// namespaces on a socket that is attached to the request.
const OpNamespaces Op = "namespaces"

// Namespaces returns a node's user, network, UTS and mount namespaces, in that order.
func (c *Client) Namespaces(node string) (files [4]*os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return files, fmt.Errorf("make a socket pair: %w", err)
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	if err := c.callWithFile(Request{Op: OpNamespaces, Node: node}, pair[1], nil); err != nil {
		return files, err
	}
	ancillary := make([]byte, unix.CmsgSpace(4*len(files)))
	_, length, _, _, err := unix.Recvmsg(pair[0], nil, ancillary, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return files, fmt.Errorf("receive the node's namespaces: %w", err)
	}
	var fds []int
	messages, _ := unix.ParseSocketControlMessage(ancillary[:length])
	if len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) != len(files) {
		return files, errors.New("receive the node's namespaces: this process may be short of descriptors")
	}
	for i, fd := range fds {
		files[i] = os.NewFile(uintptr(fd), "a namespace")
	}
	return files, nil
}
