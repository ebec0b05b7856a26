package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/pci/qemu"
)

func pciCommand() *cobra.Command {
	var o runOptions
	var socket string
	cmd := &cobra.Command{
		Use:   "pci --node NODE --socket PATH",
		Short: "Serve a node's adapter as a PCI device for QEMU, until interrupted",
		Long: `Serve a node's mlx4 adapter as a vfio-user PCI device, until interrupted. It needs
QEMU ` + qemu.Oldest.String() + ` or later, with shared guest memory. QEMU may end and connect again.
softib qemu does the same, and also runs QEMU with the right arguments.

` + guestFabricHelp,
		Example: "  softib pci --node node1 --socket node1.sock",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if socket == "" {
				return errors.New("pci needs a path for its socket, as in: softib pci --node node1 --socket node1.sock")
			}
			o.fabric = fabricName(cmd)
			return o.servePCI(socket)
		},
	}
	cmd.Flags().StringVar(&socket, "socket", "", "the `PATH` of the socket that QEMU connects to")
	o.addGuestFlags(cmd)
	return cmd
}

func (o runOptions) servePCI(socket string) error {
	endings := []os.Signal{unix.SIGINT, unix.SIGTERM}
	if !signal.Ignored(unix.SIGHUP) { // as it is under nohup
		endings = append(endings, unix.SIGHUP)
	}
	interrupted, stop := signal.NotifyContext(context.Background(), endings...)
	defer stop()
	context.AfterFunc(interrupted, stop) // a second signal ends the command at once
	_, err := o.serveGuest(socket, false, func(c *control.Client, adapters int) (syscall.WaitStatus, error) {
		arguments := append(qemu.SharedMemory("1G"), qemu.Devices(socket, adapters)...)
		logf("serving on fabric %s; give QEMU %v or later: -m 1G %s", c.Place.Name(), qemu.Oldest, shellescape.QuoteCommand(arguments))
		select {
		case <-interrupted.Done():
			return 0, nil
		case <-c.Ended():
			return 0, errors.New("the adapter has gone with its fabric")
		}
	})
	return err
}
