package command_test

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestDoctorPassesAHealthyMachine(t *testing.T) {
	harness.Require(t, "ibv_rc_pingpong")
	harness.Unprivileged(t).Run(harness.Softib(t), "doctor").
		Want(`^ok +providers +rxe, `, `^ok +shim`, `^ok +compiler +/`, `^ok +transfer .* 1024 KiB`).Reject("FAIL")
}

func TestDoctorNamesEachFaultAndItsMend(t *testing.T) {
	refuse := harness.CompileC(t, "../verbs/testdata/refuse_process_vm.c")
	const yama = `mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama; >/proc/sys/kernel/yama/ptrace_scope echo `
	const fake = `mkdir bin; PATH=$PWD/bin:$PATH; real=$(command -v ibv_rc_pingpong)
		fake() { printf '#!/bin/sh\n%s\n' "$1" >bin/ibv_rc_pingpong; chmod +x bin/*; }; fake `
	// Each script spoils a mount namespace of its own. The doctor then runs there, by the wrapper in $through.
	for _, c := range []struct {
		name, script, want string
		fatal              bool
	}{
		{"no proc", "mount -t tmpfs none /proc", `^FAIL +/proc .*mount -t proc`, true},
		{"open runtime directory", "mkdir -m 777 $XDG_RUNTIME_DIR/softib", `^FAIL +runtime directory .*set XDG_RUNTIME_DIR`, true},
		{"loopback down", "through='unshare --net'", `^FAIL +loopback .*ip link set lo up`, true},
		{"no providers", "mount -t tmpfs none /etc/libibverbs.d", `^FAIL +providers .*install the package ibverbs-providers`, true},
		{"one provider", "mkdir d; cp /etc/libibverbs.d/rxe.driver d; mount --bind d /etc/libibverbs.d",
			`^note +providers .*--adapter mlx4 lacks mlx4.*use the default adapter`, false},
		{"no compiler", "export XDG_CACHE_HOME=$PWD CC= PATH=/nowhere", `^FAIL +shim .*install gcc.*tarball.*\nnote +compiler +none`, true},
		{"broken compiler", "export XDG_CACHE_HOME=$PWD CC=false", `^FAIL +shim .*libc6-dev`, true},
		{"no compiler needed", `"$0" run --private -- true; export CC=/no/compiler`, `^ok +shim .*\nnote +compiler +none.*install gcc`, false},
		{"Yama 1", yama + "1", `^ok +ptrace policy`, false},
		{"Yama 2", yama + "2; through='unshare --map-user=1'", `^note +ptrace policy .*is 2.*sysctl kernel.yama.ptrace_scope=1`, false},
		{"Yama 3", yama + "3", `^note +ptrace policy .*is 3.*reboot`, false},
		{"seccomp", "through=" + refuse, `^note +ptrace policy .*refused.*seccomp profile`, false},
		{"few files", "ulimit -n 512", `^note +open files .*512.*ulimit -Hn`, false},
		{"little locked memory", "ulimit -l 64", `^note +locked memory .*64 KiB.*ulimit -l unlimited`, false},
		{"small files", "ulimit -f 102400", `^note +file size .*102400 KiB.*ulimit -f unlimited`, false},
		{"no pingpong", `"$0" run --private -- true; PATH=/nowhere`, `^note +transfer +softib itself moved 1024 KiB.*checked the data.*install ibverbs-utils`, false},
		{"no pingpong and no fabric", `"$0" run --private -- true; PATH=/nowhere; ulimit -f 64`, `^FAIL +transfer .*; mend any note above`, true},
		{"broken provider", "mount --bind /dev/null /usr/lib/*/libibverbs/librxe-*.so", `^FAIL +transfer .*No IB devices found.*; check that`, true},
		{"no traffic", fake + "true", `^FAIL +transfer +the fabric carried 0 bytes`, true},
		{"wrong data", fake + `"$real \"\$@\"; echo invalid data in page 3"`, `^FAIL +transfer .*invalid data in page 3`, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			harness.Require(t, "ibv_rc_pingpong")
			sh := harness.Unprivileged(t).WithWrapper(harness.Unshare(t, "--map-root-user", "--mount")...).WithEnv("CONDA_PREFIX=")
			r := sh.Try("bash", "-ec", c.script+"\n"+`exec $through "$0" doctor`, harness.Softib(t)).Want(c.want)
			if c.fatal {
				r.WantStatus(1).Reject(`^ok +transfer`)
			} else {
				r.WantStatus(0).Reject("FAIL")
			}
		})
	}
}
