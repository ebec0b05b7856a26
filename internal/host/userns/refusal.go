package userns

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// A Step is something that --namespaces needs of the machine.
type Step string

// The steps.
const (
	MakeUser      Step = "make a user namespace"
	MakeNamespace Step = "make a node's namespaces"
	Mount         Step = "mount a file system"
	MountSysfs    Step = "mount sysfs"
	SetSysctl     Step = "write to /proc/sys/net"
	OpenTun       Step = "open /dev/net/tun"
	AddLink       Step = "make a veth or bridge interface"
)

// Refusal returns the error for a step that has failed, with advice if the cause is known. It returns nil for nil.
func Refusal(step Step, err error) error {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[unix.Errno](err)
	advice := adviceFor(step, errno, read)
	if advice == "" {
		return fmt.Errorf("--namespaces cannot %s: %w", step, err)
	}
	// The errno is left out, or the ENOSPC of a limit would pass for a full disk.
	return fmt.Errorf("--namespaces cannot %s: %s", step, advice)
}

// adviceFor says what the cause of a failure is, and how to remove it. It reads the files of /proc through its last argument.
func adviceFor(step Step, errno unix.Errno, read func(path string) string) string {
	denied := errno == unix.EPERM || errno == unix.EACCES
	profile := read("/proc/self/attr/current")
	switch {
	case step == OpenTun && errno == unix.EACCES:
		return "only root may open it here: sudo chmod 666 /dev/net/tun"
	case step == OpenTun && (denied || errno == unix.ENOENT || errno == unix.ENODEV || errno == unix.ENXIO):
		return "there is no such device here: give a container --device /dev/net/tun, or on a machine run sudo modprobe tun"
	case step == AddLink && errno == unix.EOPNOTSUPP:
		return "the kernel lacks a module: sudo modprobe -a veth bridge"
	case step == MakeUser && errno == unix.ENOSPC:
		return "the limit on them is 0, or has been reached: sudo sysctl user.max_user_namespaces=65536 user.max_mnt_namespaces=65536"
	case step == MakeNamespace && errno == unix.ENOSPC:
		return "a limit on them has been reached: sudo sysctl user.max_net_namespaces=65536 user.max_mnt_namespaces=65536 user.max_uts_namespaces=65536"
	case step == MakeUser && errno == unix.EINVAL:
		return "this kernel has no user namespaces: use one that is built with CONFIG_USER_NS"
	case step == MakeUser && denied && read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "they are turned off for ordinary users: sudo sysctl kernel.unprivileged_userns_clone=1"
	case step == MakeUser && errno == unix.EPERM && strings.Contains(read("/proc/self/status"), "\nSeccomp:\t2"):
		return "a seccomp filter forbids it, as Docker's default profile does: " + dockerAdvice
	case denied && strings.HasPrefix(profile, "docker-default"):
		return "Docker's AppArmor profile forbids it: " + dockerAdvice
	case step == MountSysfs && errno == unix.EPERM, step == SetSysctl && errno == unix.EROFS:
		return "parts of /sys or /proc are masked, as they are in a container: " + dockerAdvice
	case denied && read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces, as it does on Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
	case step == MakeUser && denied && unix.Geteuid() == 0 && !hasCapability(unix.CAP_SETFCAP): // see user_namespaces(7)
		return "root needs CAP_SETFCAP for that: run softib as an ordinary user, or give a container --cap-add SETFCAP"
	case step == MakeUser && denied:
		return "a chroot or a security module forbids it: run softib outside that, or leave out --namespaces"
	}
	return ""
}

const dockerAdvice = "start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
	"--security-opt systempaths=unconfined --device /dev/net/tun"
