//go:build long

package guest

import (
	"path/filepath"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestTheRecipeForAKernelWorksForAnOrdinaryUser(t *testing.T) {
	harness.Require(t, "busybox", "cpio", "modprobe", "xz")
	owner := harness.Machine(t)
	owner.StartVM("--", "true").Succeed() // it fetches the kernel
	// The user may not be able to enter the directory that holds the kernel and QEMU.
	cache, public := filepath.Dir(filepath.Dir(harness.QEMU(t))), harness.TempDir(t)
	owner.Run("bash", "-c", `cp -al "$0"/{qemu,linux} "$1" || cp -a --remove-destination "$0"/{qemu,linux} "$1"`, cache, public)

	const prelude = `export PATH=$0/qemu:$PATH kernel=$0/linux/vmlinuz modules=$0/linux version=$(ls $0/linux/lib/modules)
		trap 'softib down' EXIT
		`
	recipe := harness.CodeUnder(t, manualPage, "Your own kernel")
	harness.Unprivileged(t).WithTimeout(3*harness.Patience).Run("bash", "-ec", prelude+recipe, public).Want(`64 bytes from 198.18.0.2`)
}
