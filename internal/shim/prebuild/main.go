// Prebuild compiles the shim that packages carry, so that it loads on an older glibc than this machine's.
//
//	usage: [CC=COMPILER] prebuild GOARCH DIRECTORY
package main

import (
	"debug/elf"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/softib/softib/internal/shim"
)

// oldestGlibc is the minor version that packaging/nfpm.yaml and the manual promise.
const oldestGlibc = 28

var targets = map[string]struct {
	machine    elf.Machine
	firstGlibc string
}{
	"amd64": {elf.EM_X86_64, "GLIBC_2.2.5"},
	"arm64": {elf.EM_AARCH64, "GLIBC_2.17"},
}

// formerHomes lists the shim's functions that moved into libc, with new versions, in glibc 2.32 and
// 2.34. Linked with stubs of the old libraries, the shim asks for the old versions, which every glibc has.
var formerHomes = []struct {
	library   string
	functions []string
}{
	{"libdl.so.2", []string{"dladdr", "dlerror", "dlsym"}},
	{"libpthread.so.0", []string{
		"pthread_attr_getguardsize", "pthread_attr_getstack", "pthread_getattr_np", "pthread_key_create", "pthread_once",
		"pthread_setspecific", "pthread_spin_trylock", "pthread_spin_unlock",
	}},
}

// From glibc 2.38 on, _GNU_SOURCE turns strtoul and sscanf into new functions named __isoc23_*.
const withoutC23 = `#include <features.h>
#undef __GLIBC_USE_C2X_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C23_STRTOL 0
`

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: [CC=COMPILER] prebuild GOARCH DIRECTORY")
	}
	if err := prebuild(os.Args[1], os.Args[2]); err != nil {
		log.Fatal("prebuild: ", err)
	}
}

func prebuild(arch, dir string) error {
	target, ok := targets[arch]
	if !ok {
		return fmt.Errorf("the architecture is %q, not amd64 or arm64", arch)
	}
	work, err := os.MkdirTemp("", "softib-prebuild-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	header := filepath.Join(work, "without_c23.h")
	if err := os.WriteFile(header, []byte(withoutC23), 0o600); err != nil {
		return err
	}
	// The stubs come before the shim's own files, where a linker that drops unused libraries would drop them.
	flags := []string{"-s", "-include", header, "-Wl,--no-as-needed"}
	for _, home := range formerHomes {
		stub := filepath.Join(work, home.library)
		if err := buildStub(stub, target.firstGlibc, home.functions); err != nil {
			return err
		}
		flags = append(flags, stub)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	path := filepath.Join(dir, shim.FileName(arch))
	if err := shim.Build(path, flags...); err != nil {
		return err
	}
	if err = checkPortable(path, target.machine); err != nil {
		os.Remove(path)
	}
	return err
}

func buildStub(path, version string, functions []string) error {
	compiler, err := shim.Compiler()
	if err != nil {
		return err
	}
	script := path + ".map"
	if err := os.WriteFile(script, []byte(version+" { global: *; };"), 0o600); err != nil {
		return err
	}
	cc := exec.Command(compiler[0], compiler[1:]...)
	cc.Args = append(cc.Args, "-shared", "-nostdlib", "-Wl,-soname,"+filepath.Base(path), "-Wl,--version-script="+script,
		"-o", path, "-x", "c", "-")
	cc.Stdin = strings.NewReader("void " + strings.Join(functions, "(void) {} void ") + "(void) {}")
	if output, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cc, err, output)
	}
	return nil
}

func checkPortable(path string, machine elf.Machine) error {
	library, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer library.Close()
	if library.Machine != machine {
		return fmt.Errorf("the compiler builds for %v, not %v: set CC", library.Machine, machine)
	}
	symbols, err := library.DynamicSymbols()
	if err != nil {
		return err
	}
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); err == nil && minor > oldestGlibc {
			return fmt.Errorf("the shim needs %s@%s, which glibc 2.%d lacks: do without it, or if it is older "+
				"under another version, add it to formerHomes", symbol.Name, symbol.Version, oldestGlibc)
		}
	}
	return nil
}
