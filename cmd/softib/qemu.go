package main

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/child"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/pci/qemu"
)

func qemuCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "qemu [flags] -- qemu-system-x86_64 [ARG...]",
		Short: "Run a virtual machine that has a node's adapter on its PCI bus",
		Long: `Run QEMU ` + qemu.Oldest.String() + ` or later, with its standard streams, signals and exit status, and
add the arguments that share the guest's memory and attach the node's mlx4
adapter. softib's own failure is status 125.

` + guestFabricHelp,
		Example:               "  softib qemu --node node1 -- qemu-system-x86_64 -m 2G -nographic disk.qcow2",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("qemu needs QEMU's command line, as in: " + cmd.Example[2:])
			}
			o.fabric = fabricName(cmd)
			status, err := o.runQEMU(argv)
			if err == nil {
				child.Exit(status)
			}
			return err
		},
	}
	cmd.Flags().SetInterspersed(false)
	o.addGuestFlags(cmd)
	return cmd
}

func (o runOptions) runQEMU(argv []string) (syscall.WaitStatus, error) {
	if err := qemu.CheckVersion(argv); err != nil {
		return 0, err
	}
	memory, err := qemu.MemoryArguments(argv)
	if err != nil {
		return 0, err
	}
	dir, err := control.RuntimeDir()
	if err != nil {
		return 0, err
	}
	socket := filepath.Join(dir, ".guest-"+rand.Text()[:10]) // no fabric's name starts with a dot
	return o.serveGuest(socket, true, func(_ *control.Client, adapters int) (syscall.WaitStatus, error) {
		return child.Run(slices.Concat(argv, memory, qemu.Devices(socket, adapters)), os.Environ())
	})
}
