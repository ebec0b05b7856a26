package main

import (
	"fmt"

	"github.com/softib/softib/internal/pci/qemu"
)

// checkQEMU gives at worst a note, since only a virtual machine needs QEMU.
func checkQEMU() (string, error) {
	const program = "qemu-system-x86_64"
	v, ok := qemu.VersionOf(program)
	if !ok {
		return "", notef("there is no %s on PATH; only softib qemu and softib pci need it, at version %v or later", program, qemu.Oldest)
	}
	if err := v.Check(); err != nil {
		return "", notef("%v; only softib qemu and softib pci need it", err)
	}
	return fmt.Sprintf("QEMU %v can attach an adapter to a virtual machine", v), nil
}
