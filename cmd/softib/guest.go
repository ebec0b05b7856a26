package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/model"
)

// guestFabricHelp is for both commands that serve a guest.
const guestFabricHelp = `A fabric that is not running is started with mlx4 adapters. Without --fabric,
any flag that shapes a fabric, adds a fault or captures makes a fabric for
this command alone, as for softib run.`

// addGuestFlags adds those of run's flags that apply to a guest.
func (o *runOptions) addGuestFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.node, "node", "", "the `NAME` or GUID of the node whose adapter the guest gets (default: the first)")
	_ = cmd.RegisterFlagCompletionFunc("node", completeNodes) // fails only if there is no such flag
	o.addFabricFlags(cmd)
	o.defaultAdapter = model.MLX4.Name
	cmd.Flag("adapter").Usage = "the model of the adapters (default " + o.defaultAdapter + ")"
}

// serveGuest serves the node's adapters at a socket for as long as attend runs, and then judges the run.
func (o runOptions) serveGuest(socket string, isTemporary bool, attend func(c *control.Client, adapters int) (syscall.WaitStatus, error)) (syscall.WaitStatus, error) {
	if err := o.faults.check(); err != nil {
		return 0, err
	}
	c, own, err := o.connect()
	if err != nil {
		return 0, err
	}
	defer disconnect(c, own)
	adapters, err := c.Reserve(o.node, os.Stderr)
	if err != nil {
		return 0, err
	}
	defer c.Release()
	if err = o.capture.start(c); err != nil {
		return 0, err
	}
	defer o.capture.finishQuietly(c)
	if err = o.faults.add(c, true); err != nil {
		return 0, err
	}
	listener, err := listenForQEMU(socket)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	if err = c.Serve(listener, isTemporary); err != nil {
		return 0, err
	}
	return o.watch(c,
		func() (syscall.WaitStatus, error) { return attend(c, adapters) },
		func(status syscall.WaitStatus, _ bool) error { return o.checkFaultsFired(c, status != 0) })
}

// listenForQEMU makes a socket that only this user can connect to. It replaces one that nobody listens on.
func listenForQEMU(path string) (*net.UnixListener, error) {
	const longest = len(unix.RawSockaddrUnix{}.Path) - 1
	if strings.HasPrefix(path, "@") { // to package net that is an abstract socket, which anyone could connect to
		path = "./" + path
	}
	if len(path) > longest {
		return nil, fmt.Errorf("the socket's path has %d bytes, and Linux allows %d: choose a shorter one", len(path), longest)
	}
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	// bind gives the file the socket's own mode (unix_bind_bsd), so there is no moment at which others may connect.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		closed := raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) })
		return cmp.Or(closed, err)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}

func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // bind reports whatever is in its way
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket: remove it, or choose another path", path)
	}
	// A server of streams refuses this with EPROTOTYPE (unix_find_bsd), and is not disturbed.
	probe, err := net.Dial("unixgram", path)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	case err == nil:
		probe.Close()
	case !errors.Is(err, unix.EPROTOTYPE):
		return fmt.Errorf("%s exists, and may be in use: %w", path, err)
	}
	return fmt.Errorf("another process is listening on %s: end it, or choose another path", path)
}
