package stock

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const qperfTests = `
	rc_bw rc_bi_bw rc_lat uc_bw uc_bi_bw uc_lat ud_bw ud_bi_bw ud_lat
	rc_rdma_read_bw rc_rdma_read_lat rc_rdma_write_bw rc_rdma_write_lat rc_rdma_write_poll_lat
	uc_rdma_write_bw uc_rdma_write_lat uc_rdma_write_poll_lat
	rc_compare_swap_mr rc_fetch_add_mr ver_rc_compare_swap ver_rc_fetch_add`

// On InfiniBand only: without the connection manager, qperf addresses its peer by LID.
func TestQperf(t *testing.T) {
	harness.Slow(t)
	for name := range strings.FieldsSeq(qperfTests) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Unprivileged(t).Up().Qperf(name)
		})
	}
}
