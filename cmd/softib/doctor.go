package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/shim"
	"github.com/softib/softib/internal/why"
)

// A check returns what it found, or what is wrong and how to put it right.
type check struct {
	name     string
	required bool
	run      func() (string, error)
}

var checks = []check{
	{"runtime directory", true, control.RuntimeDir},
	{"shim", true, shim.Path},
	{"/proc", true, checkProc},
	{"rxe provider", true, checkProvider},
	{"loopback", true, checkLoopback},
	{"memory access", false, checkMemoryAccess},
	{"open files", false, checkOpenFiles},
	{"adapter", true, checkAdapter},
}

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show what this machine lacks",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var failed []string
			for _, c := range checks {
				verdict := "ok"
				found, err := c.run()
				if err != nil {
					verdict, found = "note", err.Error()
					if c.required && !errors.Is(err, errNotTried) {
						verdict, failed = "FAIL", append(failed, c.name)
					}
				}
				fmt.Printf("%-4s  %-17s  %s\n", verdict, c.name, why.Printable(strings.Join(strings.Fields(found), " ")))
			}
			if len(failed) > 0 {
				return fmt.Errorf("put these right first: %s", strings.Join(failed, ", "))
			}
			return nil
		},
	}
}

func checkProc() (string, error) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		return "", errors.New("not mounted: mount -t proc proc /proc")
	}
	return "mounted", nil
}

func checkProvider() (string, error) {
	prefixes := []string{"/", "/usr/local"}
	if conda := os.Getenv("CONDA_PREFIX"); conda != "" {
		prefixes = append(prefixes, conda)
	}
	for _, prefix := range prefixes {
		path := filepath.Join(prefix, "etc/libibverbs.d/rxe.driver")
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no /etc/libibverbs.d/rxe.driver: install the package ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL)")
}

func checkLoopback() (string, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 77, 0, 1}, Port: 1}) // sends nothing
	}
	if err != nil {
		return "", fmt.Errorf("the nodes' addresses, 127.77.0.0/16, cannot be reached (%w): ip link set lo up", err)
	}
	return "127.77.0.0/16 is reachable", nil
}

func checkMemoryAccess() (string, error) {
	const slower = "data moves through /proc/PID/mem, which works but is slower"
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	if level := strings.TrimSpace(string(scope)); level == "3" || level == "2" && os.Geteuid() != 0 {
		return "", fmt.Errorf("kernel.yama.ptrace_scope is %s: %s", level, slower)
	}
	if _, _, errno := unix.Syscall6(unix.SYS_PROCESS_VM_READV, uintptr(os.Getpid()), 0, 0, 0, 0, 0); errno != 0 {
		return "", fmt.Errorf("process_vm_readv is refused (%w): %s", errno, slower)
	}
	return "process_vm_readv is allowed", nil
}

func checkOpenFiles() (string, error) {
	const ample = 4096
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return "", err
	}
	if limit.Max < ample {
		return "", fmt.Errorf("the hard limit is %d, and a fabric needs about a dozen for each program: raise ulimit -Hn to run many", limit.Max)
	}
	return fmt.Sprintf("the hard limit is %d", limit.Max), nil
}

var errNotTried = errors.New("not tried")

func checkAdapter() (string, error) {
	if _, err := exec.LookPath("ibv_devinfo"); err != nil {
		return "", fmt.Errorf("%w: ibv_devinfo is in the package ibverbs-utils (Debian, Ubuntu) or libibverbs-utils (Fedora, RHEL)", errNotTried)
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	output, err := exec.Command(self, "run", "--private", "--", "ibv_devinfo").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "PORT_ACTIVE") {
		return "", fmt.Errorf("softib run --private -- ibv_devinfo finds no active port: %s", output)
	}
	return "ibv_devinfo finds an active port", nil
}
