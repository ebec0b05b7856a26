package stock

import (
	"path/filepath"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

var pingpongs = []string{
	"ibv_rc_pingpong",
	"ibv_rc_pingpong -e",
	"ibv_rc_pingpong -c -s 70000",
	"ibv_rc_pingpong -c -N",
	"ibv_rc_pingpong -c -o",
	"ibv_rc_pingpong -c -O",
	"ibv_uc_pingpong -c",
	"ibv_uc_pingpong -e",
	"ibv_ud_pingpong -c",
	"ibv_ud_pingpong -e",
	"ibv_srq_pingpong -c",
	"ibv_srq_pingpong -e",
}

// runPingpongs takes the programs from dir, or from PATH if that is empty.
func runPingpongs(t *testing.T, shell func(harness.T) harness.Shell, dir string) {
	const iterations, smallestSize = 20, 1024
	everywhere(t, func(t *testing.T, p placement) {
		for _, line := range pingpongs {
			t.Run(line, func(t *testing.T) {
				t.Parallel()
				argv := harness.Argv("%s -n %d", line, iterations)
				argv[0] = filepath.Join(dir, argv[0])
				if p.layer == "roce" {
					argv = append(argv, "-g", "1")
				}
				f, pair := p.start(shell(t))
				f.WantBytes(2*iterations*smallestSize, func() {
					server, client := pair.Run(argv...)
					for _, end := range []harness.Result{server, client} {
						end.Want(`^\d+ iters in`).Reject("invalid data", "^softib: ")
					}
				})
			})
		}
	})
}

func TestPingpongs(t *testing.T) {
	runPingpongs(t, harness.Unprivileged, "")
}

// Not as another user, who might not be able to reach the programs.
func TestPingpongsOfNewestRDMACore(t *testing.T) {
	harness.Slow(t)
	runPingpongs(t, harness.Machine, filepath.Join(harness.NewRDMACore(t), "bin"))
}

func TestPingpongOverLinkLocalGID(t *testing.T) {
	_, client := harness.Start(t, "--link-layer", "roce").Pair("node1", "node2").Run("ibv_rc_pingpong", "-g", "0", "-n", "50")
	client.Want("remote address:.* GID fe80::", "^50 iters in")
}
