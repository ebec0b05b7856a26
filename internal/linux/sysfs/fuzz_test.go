package sysfs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/linux/machine"
)

// FuzzPaths refreshes any path that a program might name. Nothing may be made outside the tree.
func FuzzPaths(f *testing.F) {
	for _, path := range []string{
		"/sys/class/infiniband/softib0/ports/1/gids/0", "/sys/class/infiniband/softib0/device/../../net/ib0/address",
		"/sys/class/infiniband_verbs/uverbs0/./ibdev", "/dev/infiniband/../../../..//sys/class/infiniband_mad/umad0/", "/dev/infiniband/rdma_cm/x",
	} {
		f.Add(path)
	}
	c, parent := clustertest.New(f, "star:2", cluster.Shape{}), f.TempDir()
	tree := New(filepath.Join(parent, "tree"), machine.New(c.Hosts[0], machine.NewDrivers(c.Cluster)))
	f.Fuzz(func(t *testing.T, path string) {
		if _, err := tree.Refresh(path); err != nil && !errors.Is(err, unix.ENODATA) {
			t.Errorf("%q: %v", path, err)
		}
		if made, err := os.ReadDir(parent); len(made) > 1 || err != nil {
			t.Errorf("after %q, the tree's parent holds %v (%v)", path, made, err)
		}
	})
}
