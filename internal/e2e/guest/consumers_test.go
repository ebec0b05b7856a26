package guest

// This file has the kernel's own users of RDMA, between the two guests.

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("IPoIBDatagram", checkIPoIBDatagram)
	register("IPoIBConnected", checkIPoIBConnected)
	register("NFS", checkNFS)
	register("NVMe", checkNVMe)
}

const (
	storagePage = "docs/guest-storage.md"
	sampleBytes = 4 << 20
)

// sample writes bytes that depend on the name to a file that both guests see, and returns its path.
func (r rig) sample(name string) string {
	var seed [32]byte
	copy(seed[:], name)
	data := make([]byte, sampleBytes)
	rand.NewChaCha8(seed).Read(data)
	return r.Shell.WriteFile(name+".sample", string(data))
}

// sendByTCP moves a file from one guest to the other, which checks it.
func (r rig) sendByTCP(t *testing.T, from, to *harness.Guest, file string) {
	port := harness.FreePort(t)
	receiver := to.Start("bash", "-o", "pipefail", "-c", fmt.Sprintf("socat -u -b 65536 TCP4-LISTEN:%d - | cmp - %s", port, file))
	receiver.AwaitListening(port)
	r.WantLinkBytes(sampleBytes, func() {
		from.Run("socat", "-u", "-b", "65536", file, fmt.Sprintf("TCP4:%s:%d", to.Addr(), port))
		receiver.Succeed()
	})
	to.Run("nstat", "-asz", "TcpInCsumErrors", "IpExtInCsumErrors").Want(`^TcpInCsumErrors +0 `, `^IpExtInCsumErrors +0 `)
}

func checkIPoIBDatagram(t *testing.T, r rig) {
	r.a.Run("ethtool", "-k", "ib0").Want("^tcp-segmentation-offload: on", "^rx-checksumming: on", "tx-checksum-ipv4: on")
	file := r.sample("datagram")
	r.sendByTCP(t, r.a, r.b, file)
	r.sendByTCP(t, r.b, r.a, file)
	r.wantNoWarning()
}

func checkIPoIBConnected(t *testing.T, r rig) {
	setMode := func(mode string, mtu int) {
		for _, g := range []*harness.Guest{r.a, r.b} {
			g.Tolerate("will cause multicast packet drops") // Linux says so on any card
			g.Script("echo %s >/sys/class/net/ib0/mode; ip link set ib0 mtu %d", mode, mtu)
		}
		for _, g := range []*harness.Guest{r.a, r.b} {
			g.Run("ip", "neighbour", "flush", "dev", "ib0")
		}
	}
	setMode("connected", 65520)
	defer setMode("datagram", 2044)
	// No datagram can carry this much.
	r.a.Script("until ping -c 1 -M do -s 65000 -p 5aa5 %s; do sleep 0.2; done", r.b.Addr()).Reject("wrong data")
	file := r.sample("connected")
	r.sendByTCP(t, r.a, r.b, file)
	r.sendByTCP(t, r.b, r.a, file)
	r.a.Run("rdma", "resource", "show", "qp").Want(`type RC state RTS .*\[ib_ipoib\]`)
	r.wantNoWarning()
}

// follow runs a recipe of the manual, with guest b as the server.
func (r rig) follow(t *testing.T, g *harness.Guest, heading string) {
	g.Script("server=%s disk=/dev/ram0\n%s", r.b.Addr(), harness.CodeUnder(t, storagePage, heading))
}

// writeAndRead has guest a write a new sample past its caches, and read it back. Guest b checks its own view of it.
func (r rig) writeAndRead(name, inClient, inServer string) {
	file := r.sample(name)
	r.WantLinkBytes(2*sampleBytes, func() {
		// The small blocks go inline, and the large ones by READ and WRITE to fast-registered regions.
		r.a.Script(`dd if=%[1]s of=%[2]s oflag=direct conv=notrunc bs=512 count=16
			dd if=%[1]s of=%[2]s oflag=direct,seek_bytes iflag=skip_bytes conv=notrunc bs=1M seek=8192 skip=8192
			dd if=%[2]s iflag=direct,count_bytes bs=1M count=%[3]d | cmp - %[1]s`, file, inClient, sampleBytes)
	})
	r.b.Script("dd if=%s iflag=direct,count_bytes bs=1M count=%d | cmp - %s", inServer, sampleBytes, file)
}

func checkNFS(t *testing.T, r rig) {
	// The guests have none of a distribution's services.
	r.b.Tolerate(`NFSD: .*(recovery|client tracking)`, `svc: failed to register`)
	r.follow(t, r.b, "An NFS server")
	defer r.b.Script("rpc.nfsd 0; exportfs -ua; kill $(pidof rpc.mountd); umount -l /run/export")
	r.follow(t, r.a, "An NFS client")
	defer r.a.Run("umount", "/run/import")
	r.a.Run("cat", "/proc/mounts").Want(`/run/import nfs4 .*proto=rdma`)
	r.writeAndRead("nfs", "/run/import/file", "/run/export/file")
	r.wantNoWarning()
}

func checkNVMe(t *testing.T, r rig) {
	disconnect := func() { r.a.Run("nvme", "disconnect", "--nqn", "demo") }
	r.b.Run("modprobe", "brd")
	r.follow(t, r.b, "An NVMe target")
	defer r.follow(t, r.b, "Removing the target")
	defer disconnect()
	// A busy machine could make a guest miss the usual keep-alive of 5 s, and so log a warning.
	r.a.Script("modprobe nvme-rdma; nvme connect --transport rdma --traddr %s --nqn demo --keep-alive-tmo 600", r.b.Addr())
	r.writeAndRead("nvme", r.a.AwaitNVMeDisk(), "/dev/ram0")
	disconnect()
	r.wantNoWarning()

	for _, g := range []*harness.Guest{r.a, r.b} {
		g.Tolerate(`\bnvme\w*[: ]`)
	}
	r.follow(t, r.a, "An NVMe host")
	disk, file := r.a.AwaitNVMeDisk(), r.sample("reconnected")
	r.Softib("link", "down", "node1:1")
	defer r.Softib("link", "up", "node1:1")
	writer := r.a.Start("dd", "if="+file, "of="+disk, "oflag=direct", "bs=1M")
	r.a.Script("until grep -qx connecting /sys/class/nvme/*/state; do sleep 0.2; done")
	r.WantLinkBytes(sampleBytes, func() {
		r.Softib("link", "up", "node1:1")
		writer.Succeed()
	})
	r.a.Run("dmesg").Want(`nvme\d+: Successfully reconnected`)
	r.b.Script("dd if=/dev/ram0 iflag=direct,count_bytes bs=1M count=%d | cmp - %s", sampleBytes, file)
	r.a.Script("dd if=%s iflag=direct,count_bytes bs=1M count=%d | cmp - %s", disk, sampleBytes, file)
}
