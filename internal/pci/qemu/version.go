package qemu

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Version is a release of QEMU.
type Version struct{ Major, Minor int }

// Oldest is the first release that has a vfio-user client.
var Oldest = Version{10, 1}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Check returns an error that says what to install if the release is too old.
func (v Version) Check() error {
	if cmp.Or(v.Major-Oldest.Major, v.Minor-Oldest.Minor) >= 0 {
		return nil
	}
	return fmt.Errorf("QEMU %v is too old to attach an adapter: install QEMU %v or later, which has the device vfio-user-pci, "+
		"from your distribution's backports or https://www.qemu.org/download/", v, Oldest)
}

// VersionOf runs a command with --version. It reports false unless that prints a release of QEMU.
func VersionOf(command ...string) (v Version, ok bool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{"--version"})...)
	cmd.WaitDelay = time.Second
	output, _ := cmd.Output() // the real run reports a command that does not work
	match := regexp.MustCompile(`QEMU emulator version (\d+)\.(\d+)`).FindSubmatch(output)
	if match == nil {
		return v, false
	}
	v.Major, _ = strconv.Atoi(string(match[1]))
	v.Minor, _ = strconv.Atoi(string(match[2]))
	return v, true
}

// CheckVersion refuses a command line whose QEMU is too old. QEMU may follow a wrapper such as nice or taskset.
// A program of another name is not asked, since it might not take --version as a question.
func CheckVersion(argv []string) error {
	program := findQEMU(argv)
	if program == "" {
		return nil
	}
	v, ok := VersionOf(program)
	if !ok {
		return nil
	}
	return v.Check()
}

// findQEMU takes QEMU's short names only for the command itself, since an argument may be "-accel kvm".
func findQEMU(argv []string) string {
	for i, word := range argv {
		name := filepath.Base(word)
		isShortName := name == "qemu" || name == "kvm"
		if strings.HasPrefix(name, "qemu-system-") || name == "qemu-kvm" || isShortName && i == 0 {
			return word
		}
	}
	return ""
}
