package connections

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestExamplesOnMLX4(t *testing.T) {
	harness.Slow(t)
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			f := harness.Start(t, "--adapter", "mlx4", "--link-layer", layer)
			for _, name := range []string{"rping", "ucmatose", "udaddy", "rdma_client", "rstream blocking"} {
				examples[name].run(f).Reject("(?i)error|fail")
			}
		})
	}
}
