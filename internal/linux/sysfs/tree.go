// Package sysfs keeps a real directory that stands for a node's part of /sys and
// /dev. The shim asks for each path before it uses it, so a directory is filled
// only when it is first visited, and a file is current when it is opened.
package sysfs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/linux"
)

// An entry is a directory, an attribute, a link or a device, by which of these fields is set.
type entry struct {
	list   func() entries
	read   func() string // without its newline
	binary bool          // the attribute has no newline
	target string
	// kernelTarget makes it a link to the kernel's own sysfs.
	kernelTarget string
	device       linux.DeviceNumber
	// sample, if set, is called before a directory's attributes are read.
	sample func()

	parent   *entry
	path     string
	children entries // nil until visited
	written  string
}

type entries map[string]*entry

// noValue is what an attribute reads as when Linux would fail the read.
const noValue = "\x00"

func directory(children entries) *entry { return lazy(func() entries { return children }) }

func lazy(list func() entries) *entry { return &entry{list: list} }

func attribute(read func() string) *entry { return &entry{read: read} }

func constant(format string, args ...any) *entry {
	return attribute(func() string { return fmt.Sprintf(format, args...) })
}

// live prints the variable as it is when the file is opened.
func live[T any](format string, variable *T) *entry {
	return attribute(func() string { return fmt.Sprintf(format, *variable) })
}

func binaryAttribute(value []byte) *entry {
	return &entry{read: func() string { return string(value) }, binary: true}
}

// link takes an absolute path within the tree.
func link(target string) *entry { return &entry{target: target} }

// Tree is one node's directory.
type Tree struct {
	// Values, if set, saves the memory of attributes that have the same value.
	Values *Values

	dir  string
	root *entry
}

func newTree(dir string, top entries) *Tree {
	root := directory(top)
	root.parent, root.path = root, "/"
	return &Tree{dir: dir, root: root}
}

// Refresh brings a path, such as /sys/class/infiniband, up to date below the
// tree's directory. It returns the device that the path stands for, if any, or
// ENODATA for an attribute that has no value now. A missing path is no error:
// the program finds that out for itself.
func (t *Tree) Refresh(path string) (linux.DeviceNumber, error) {
	e, err := t.walk(path)
	if e == nil || err != nil {
		return linux.DeviceNumber{}, err
	}
	if e.read == nil {
		return e.device, nil
	}
	value := e.read()
	if value == noValue {
		return linux.DeviceNumber{}, unix.ENODATA
	}
	return linux.DeviceNumber{}, t.write(e, value)
}

// walk fills each directory on the way, and the last.
func (t *Tree) walk(path string) (e *entry, err error) {
	e = t.root
	for name := range strings.SplitSeq(path, "/") {
		switch name {
		case "", ".":
		case "..":
			e = e.parent
		default:
			e = e.children[name]
		}
		if e != nil && e.target != "" {
			e, err = t.walk(e.target)
		}
		if e != nil && err == nil {
			err = t.fill(e)
		}
		if e == nil || err != nil {
			return nil, err
		}
	}
	return e, nil
}

func (t *Tree) fill(dir *entry) error {
	if dir.sample != nil {
		dir.sample()
	}
	if dir.list == nil || dir.children != nil {
		return nil
	}
	if dir == t.root {
		if err := os.MkdirAll(t.dir, 0o755); err != nil {
			return err
		}
	}
	children := dir.list()
	for name, e := range children {
		e.parent, e.path = dir, filepath.Join(dir.path, name)
		err := t.create(e)
		if err != nil && !os.IsExist(err) { // an earlier attempt that failed may have left the entry
			return fmt.Errorf("create %s: %w", t.dir+e.path, err)
		}
	}
	dir.children = children
	return nil
}

func (t *Tree) create(e *entry) error {
	real := t.dir + e.path
	switch {
	case e.list != nil:
		return unix.Mkdir(real, 0o755)
	case e.read != nil:
		e.written = e.read()
		if t.Values != nil {
			return t.Values.link(e, real)
		}
		return e.createFile(real, e.written)
	case e.kernelTarget != "":
		return unix.Symlink(e.kernelTarget, real)
	case e.target != "":
		relative, err := filepath.Rel(e.parent.path, filepath.Dir(e.target))
		if err != nil {
			return err
		}
		return unix.Symlink(filepath.Join(relative, filepath.Base(e.target)), real)
	default:
		// Only root can make a device. The shim's stat corrects the type.
		return unix.Mknod(real, unix.S_IFSOCK|0o666, 0)
	}
}

// write replaces the file, so that a program that is reading it gets one whole value.
func (t *Tree) write(e *entry, value string) error {
	if value == e.written {
		return nil
	}
	next := filepath.Join(t.dir, "next")
	err := e.createFile(next, value)
	if err == nil {
		err = os.Rename(next, t.dir+e.path)
	}
	if err != nil {
		os.Remove(next) // or no other attribute could be written again
		return fmt.Errorf("update %s: %w", t.dir+e.path, err)
	}
	e.written = value
	return nil
}

func (e *entry) createFile(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if value == noValue {
		return nil
	}
	if !e.binary {
		value += "\n"
	}
	if _, err = unix.Write(fd, []byte(value)); err != nil {
		os.Remove(path)
	}
	return err
}
