package main

import (
	"fmt"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("netdev", "two namespaces on a veth pair with MTU 9000, beside TCP on the same pair", acrossVeth)
	register("netdev-softroce", "the same inside tools/rxe-vm, beside Soft-RoCE on one device", acrossVethInVM)
}

// vethPair returns two namespaces that a veth pair with MTU 9000 joins.
func vethPair(r *run) (near, far *harness.Namespace) {
	near = harness.NewNamespace(r)
	far = near.Sibling()
	near.Cable("eth0", far, 9000)
	near.Configure(1)
	far.Configure(2)
	return near, far
}

func acrossVeth(r *run) {
	near, far := vethPair(r)
	pair := near.Up().Pair(far.Up())
	port := harness.FreePort(r)
	near.User.Start(harness.Argv("qperf -lp %d", port)...).AwaitListening(port)
	s := r.repeat(func(s samples) {
		tcp := far.User.Run(harness.Argv("qperf -lp %d -t 1 -uu %s -m 1 tcp_lat -m 65536 tcp_bw", port, near.IPv4)...)
		s.add("tcp_lat", qperfMicroseconds(r, tcp))
		s.add("tcp_bw", qperfGiBPerSecond(r, tcp))
		for _, program := range bandwidthPrograms {
			s.add(program, perftest(r, pair, "%s -x 1 -s 65536 -n 15000 -N", program).GiBPerSecond())
		}
		s.add("latency", perftest(r, pair, "ib_write_lat -x 1 -n 3000").TypicalMicroseconds())
	})
	for _, program := range bandwidthPrograms {
		var want target
		if program == "ib_write_bw" {
			want = ratioAtLeast(0.8)
		}
		r.report(row{fmt.Sprintf("`%s`, 64 KiB, over veth", program), "GiB/s", s.median(program), "`qperf tcp_bw`", s.median("tcp_bw"), want})
	}
	r.report(row{"`ib_write_lat`, typical, over veth", "µs", s.median("latency"), "`qperf tcp_lat`", s.median("tcp_lat"), ratioAtMost(2)})
}

// vethScript takes the number of rounds, and prints for each command line the figures of Soft-RoCE,
// of softib over veth, and of softib on one device. The guest's Soft-RoCE works in the first network namespace alone.
const vethScript = `
ip netns add near; ip netns add far
ip -n near link add eth0 mtu 9000 up type veth peer name eth0 mtu 9000 netns far
ip -n far link set eth0 up; ip -n near link set lo up
ip -n near address add 192.0.2.11/24 dev eth0; ip -n far address add 192.0.2.12/24 dev eth0
for end in near far; do nsenter --net=/run/netns/$end softib up --fabric $end --netdev eth0; done
near() { nsenter --net=/run/netns/near "$@"; }
export -f pair
port=18515
for _ in $(seq %d); do
	for command in "ib_write_bw -s 65536 -n 500 -N" "ib_write_lat -n 300"; do
		port=$((port + 1))
		command="$command -F -x 1 -p $port"
		pair $port "$command -d rxe0" "$command -d rxe0 192.0.2.1"
		near bash -c 'pair "$@"' - $port "softib run --fabric near -- $command" \
			"nsenter --net=/run/netns/far softib run --fabric far -- $command 192.0.2.11"
		near bash -c 'pair "$@"' - $port "softib run --fabric near -- $command" "softib run --fabric near -- $command 192.0.2.11"
	done
done
`

func acrossVethInVM(r *run) {
	rows := perftestInVM(r, fmt.Sprintf(vethScript, r.rounds), 6*r.rounds)
	s := r.repeat(func(s samples) {
		for i, name := range []string{"rxe", "over veth", "on one device"} {
			s.add(name, rows[i].GiBPerSecond()*1024)
			s.add(name+" latency", rows[3+i].TypicalMicroseconds())
		}
		rows = rows[6:]
	})
	const peer = "Soft-RoCE, one device"
	for _, where := range []string{"over veth", "on one device"} { // only the first cuts packets and sums them, as Soft-RoCE always does
		r.report(row{"`ib_write_bw`, 64 KiB, " + where + " in rxe-vm", "MiB/s", s.median(where), peer, s.median("rxe"), ratioAtLeast(2)})
		r.report(row{"`ib_write_lat`, typical, " + where + " in rxe-vm", "µs", s.median(where + " latency"), peer, s.median("rxe latency"), target{}})
	}
}
