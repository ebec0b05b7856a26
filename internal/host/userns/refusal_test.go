package userns

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The end-to-end tests bring about the refusals that need no security module.
func TestAdviceForSecurityModules(t *testing.T) {
	const ubuntu = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	for _, c := range []struct {
		step  Step
		errno unix.Errno
		files map[string]string
		want  string
	}{
		{MakeUser, unix.EACCES, map[string]string{ubuntu: "1"}, "apparmor_restrict_unprivileged_userns=0"},
		{MakeUser, unix.EPERM, map[string]string{ubuntu: "1"}, "apparmor_restrict_unprivileged_userns=0"},
		{Mount, unix.EACCES, map[string]string{ubuntu: "1"}, "apparmor_restrict_unprivileged_userns=0"},
		{MakeUser, unix.EPERM, map[string]string{ubuntu: "1", "/proc/self/status": "Name:\tsoftib\nSeccomp:\t2\n"}, "seccomp=unconfined"},
		{Mount, unix.EACCES, map[string]string{ubuntu: "1", "/proc/self/attr/current": "docker-default (enforce)"}, "apparmor=unconfined"},
		{MakeUser, unix.EPERM, map[string]string{"/proc/sys/kernel/unprivileged_userns_clone": "0"}, "unprivileged_userns_clone=1"},
		{AddLink, unix.EOPNOTSUPP, nil, "modprobe -a veth bridge"},
	} {
		got := adviceFor(c.step, c.errno, func(path string) string { return c.files[path] })
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: %v with %v: the advice is %q, want %q", c.step, c.errno, c.files, got, c.want)
		}
	}
}
