// Package qemu reads a QEMU command line, and writes the arguments that attach an adapter to it.
package qemu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	backendID = "softib-ram"
	// defaultSize is what a PC gets without -m.
	defaultSize = "128M"
)

// Devices returns the arguments that attach so many adapters, all served at one socket. QEMU names a device after
// its socket's path, and two of one name would share their eventfds. So each further path has one more slash.
func Devices(socket string, adapters int) (arguments []string) {
	dir, name := filepath.Split(socket)
	for i := range adapters {
		if i > 0 {
			dir = cmp.Or(dir, ".") + "/"
		}
		path, _ := json.Marshal(dir + name) // every string can be encoded
		arguments = append(arguments, "-device", fmt.Sprintf(`{"driver":"vfio-user-pci","socket":{"type":"unix","path":%s}}`, path))
	}
	return arguments
}

// SharedMemory returns the arguments that put a guest's memory where another process can map it.
func SharedMemory(size string) []string {
	return []string{
		"-object", fmt.Sprintf("memory-backend-memfd,id=%s,size=%s,share=on", backendID, size),
		"-machine", "memory-backend=" + backendID,
	}
}

// MemoryArguments returns what a command line lacks for its guest's memory to be shared. It
// refuses one that would keep any of that memory private, or that cannot be supervised.
func MemoryArguments(argv []string) ([]string, error) {
	if hasOption(argv, "daemonize") {
		return nil, errors.New("with -daemonize the guest would outlast its adapter: leave that out and run softib qemu in the background, or use softib pci")
	}
	paths := valuesOf(argv, "mem-path")
	if len(paths) > 0 {
		return nil, fmt.Errorf("-mem-path keeps the guest's memory private, so the adapter cannot reach it: leave it out, or replace it with "+
			"-object memory-backend-file,id=ram,mem-path=%s,size=%s,share=on -machine memory-backend=ram", paths[len(paths)-1], memorySize(argv))
	}
	main, plugged := backendsInUse(argv)
	for _, object := range parseAll(argv, "qom-type", "object") {
		isUsed := slices.Contains(main, object["id"]) || slices.Contains(plugged, object["id"])
		switch {
		case !isUsed:
		case !isShared(object):
			return nil, fmt.Errorf("the guest's memory %q is not shared, so the adapter cannot reach it: give its -object share=on", object["id"])
		case object["mem-path"] != "" && isOnDisk(object["mem-path"]):
			return nil, fmt.Errorf("the guest's memory %q is in %s, and the adapter reaches only files on tmpfs or hugetlbfs: "+
				"use mem-path=/dev/shm, or memory-backend-memfd", object["id"], object["mem-path"])
		}
	}
	if len(main) > 0 {
		return nil, nil
	}
	return SharedMemory(memorySize(argv)), nil
}

// backendsInUse returns the ids of the objects that hold the guest's main memory, and of those that add to it.
func backendsInUse(argv []string) (main, plugged []string) {
	ofMachine := ""
	for _, machine := range parseAll(argv, "type", "machine", "M") {
		ofMachine = cmp.Or(machine["memory-backend"], ofMachine)
	}
	main = []string{strings.TrimPrefix(ofMachine, "/objects/")}
	for _, node := range parseAll(argv, "type", "numa") {
		main = append(main, node["memdev"])
	}
	for _, device := range parseAll(argv, "driver", "device") {
		if device["driver"] == "pc-dimm" || strings.HasPrefix(device["driver"], "virtio-mem") {
			plugged = append(plugged, device["memdev"])
		}
	}
	isEmpty := func(id string) bool { return id == "" }
	return slices.DeleteFunc(main, isEmpty), slices.DeleteFunc(plugged, isEmpty)
}

// isShared has the defaults that qemu(1) gives under -object.
func isShared(backend properties) bool {
	if share, ok := backend["share"]; ok {
		return isOn(share)
	}
	return backend["qom-type"] == "memory-backend-memfd" || backend["qom-type"] == "memory-backend-shm"
}

// isOnDisk takes a directory, or a file that QEMU may have yet to create. QEMU itself reports a path that leads nowhere.
func isOnDisk(path string) bool {
	var fs unix.Statfs_t
	err := unix.Statfs(path, &fs)
	if err != nil {
		err = unix.Statfs(filepath.Dir(path), &fs)
	}
	return err == nil && fs.Type != unix.TMPFS_MAGIC && fs.Type != unix.HUGETLBFS_MAGIC
}

// memorySize returns the size of the guest's main memory, as an -object takes it. -m wins over -machine.
func memorySize(argv []string) string {
	size := defaultSize
	for _, machine := range parseAll(argv, "type", "machine", "M") {
		size = cmp.Or(machine["memory.size"], size)
	}
	for _, memory := range parseAll(argv, "size", "m") {
		given := memory["size"]
		if given != "" && strings.ContainsAny(given[len(given)-1:], "0123456789") {
			given += "M" // only -m counts in mebibytes
		}
		size = cmp.Or(given, size)
	}
	return size
}
