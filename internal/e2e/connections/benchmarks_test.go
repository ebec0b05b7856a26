package connections

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestPerftest(t *testing.T) {
	harness.Slow(t)
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		for _, program := range []string{"ib_write_bw", "ib_read_bw -q 2", "ib_send_lat", "ib_send_bw -c UD"} {
			command := program + " -R -F -s 1024 -n 20"
			client := exchange{port: 18515, server: command, client: command + " $A", want: "rdma_cm", bytes: 20 * 1024}.run(f)
			if rows := harness.PerftestRows(client.Stdout); len(rows) != 1 || rows[0].MessageBytes() != 1024 {
				t.Errorf("%s printed the figures %v", command, rows)
			}
		}
	})
}

func TestQperf(t *testing.T) {
	harness.Slow(t)
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		f.Qperf("rc_bw", "-cm1")
		f.Qperf("rc_lat", "-cm1")
	})
}

func TestFio(t *testing.T) {
	harness.Slow(t)
	t.Parallel() // fio sleeps between its steps
	const job = "fio --thread --name=t --ioengine=rdma --port=8998 --bs=64k --size=1m --iodepth=1"
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		for _, verb := range []string{"write", "read"} {
			exchange{port: 8998, server: job + " --rw=read", client: job + " --rw=write --hostname=$A --verb=" + verb,
				want: "err= 0", bytes: 1 << 20}.run(f).Want("io=1024KiB")
		}
	})
}
