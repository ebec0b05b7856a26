package main

import (
	"encoding/json"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("guest", "Linux's mlx4 driver on softib beside its Soft-RoCE, in one guest: WRITEs, and reads by NVMe", guest)
}

// softRoCEInGuest makes rxe0 as tools/rxe-vm does for a guest that has no adapter.
const softRoCEInGuest = `modprobe dummy numdummies=0
modprobe -a crc32_generic rdma_rxe
ip link add eth0 type dummy
ip link set eth0 mtu 9000 up
ip addr add 192.0.2.1/24 dev eth0
rdma link add rxe0 type rxe netdev eth0`

// A stack is one of the guest's two RDMA devices. Both ends of each measurement use it.
type stack struct{ name, perftestFlags, addr string }

func guest(r *run) {
	harness.Require(r, "fio", "nvme")
	g := harness.Start(r, "--adapter", "mlx4", "--namespaces").Boot("node1", "--cpus", "2")
	g.LoadDriver()
	g.AwaitActive()
	g.StartIPoIB()
	g.Script(softRoCEInGuest)
	g.Run("modprobe", "null_blk") // which copies nothing, so that only the transport is measured
	stacks := []stack{{"softib", "-d mlx4_0", g.Addr()}, {"rxe", "-d rxe0 -x 1", "192.0.2.1"}}
	for _, m := range []struct {
		name    string
		measure func(*run, *harness.Guest, stack) float64
		goal    target
	}{
		{"`ib_write_bw`, 64 KiB", guestWrites, ratioAtLeast(5)},
		{"NVMe reads, 128 KiB, 16 at once", guestReads, ratioAtLeast(3)},
	} {
		s := r.repeat(func(s samples) {
			for _, on := range stacks {
				s.add(on.name, m.measure(r, g, on))
			}
		})
		r.report(row{m.name + ", in a guest on mlx4_0", "MiB/s", s.median("softib"), "Soft-RoCE", s.median("rxe"), m.goal})
	}
}

func guestWrites(r *run, g *harness.Guest, on stack) float64 {
	pair := harness.Pair{Server: g.Shell, Client: g.Shell, Addr: on.addr}
	return perftest(r, pair, "ib_write_bw -s 65536 -n 8000 -N %s", on.perftestFlags).GiBPerSecond() * 1024
}

// guestReads returns MiB/s, from a target and a host that are made as the manual says.
func guestReads(r *run, g *harness.Guest, on stack) float64 {
	follow := func(heading string) {
		g.Script("server=%s disk=/dev/nullb0\n%s", on.addr, harness.CodeUnder(r, "docs/guest-storage.md", heading))
	}
	follow("An NVMe target")
	follow("An NVMe host")
	output := g.Run(harness.Argv("fio --name=reads --filename=%s --rw=read --bs=128k --iodepth=16 --direct=1 --ioengine=libaio "+
		"--time_based --ramp_time=1 --runtime=3 --output-format=json", g.AwaitNVMeDisk())...).Stdout
	g.Run("nvme", "disconnect", "--nqn", "demo")
	follow("Removing the target")
	var result struct {
		Jobs [1]struct {
			Read struct {
				BytesPerSecond float64 `json:"bw_bytes"`
			}
		}
	}
	if err := json.Unmarshal([]byte(output), &result); err != nil {
		r.Fatalf("fio printed no figures: %v", err)
	}
	return result.Jobs[0].Read.BytesPerSecond / (1 << 20)
}
