// Package shim provides the library that is preloaded into programs. Its C source
// is in c/, where the Go tools leave it alone.
package shim

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// The environment that the shim reads.
const (
	SocketVariable = "SOFTIB_SOCKET" // where the daemon takes calls
	NodeVariable   = "SOFTIB_NODE"   // the host that the program runs on
	// HostnameVariable is empty where the kernel's host name is the right one.
	HostnameVariable   = "SOFTIB_HOSTNAME"
	IdentitiesVariable = "SOFTIB_IDENTITIES" // the directory with the nodes' host names and boot ids
	ExplorerVariable   = "SOFTIB_EXPLORER"   // the pid and the socket of softib explore: see explored.c
	DepthVariable      = "SOFTIB_DEPTH"      // how many softib commands have put the program on a node: see exec.c
)

//go:embed c
var source embed.FS

var compilerFlags = []string{
	"-shared", "-fPIC", "-O2", "-g", "-std=gnu11", "-pthread", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE",
	"-fvisibility=hidden", "-Wl,-z,now", "-Wl,--version-script=c/versions.map",
}

// FileName returns the library's file name for a GOARCH. It changes with the source.
func FileName(arch string) string {
	sum := sha256.New()
	fmt.Fprintln(sum, arch, compilerFlags)
	for _, name := range sourceFiles("*") {
		text, _ := source.ReadFile(name) // embedded, so it is there
		fmt.Fprintln(sum, name, len(text))
		sum.Write(text)
	}
	return fmt.Sprintf("libsoftib-%x.so", sum.Sum(nil)[:8])
}

// Path returns the library that a package installed with this program, or else the
// one in the user's cache, which it builds if need be.
func Path() (string, error) {
	name := FileName(runtime.GOARCH)
	if program, err := os.Executable(); err == nil {
		for _, dir := range []string{".", "../lib/softib"} {
			path := filepath.Join(filepath.Dir(program), dir, name)
			if usable(path) {
				return path, nil
			}
		}
	}
	dir, err := CacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if usable(path) {
		return path, nil
	}
	// Programs that start together wait for one build.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX) // without it, each builds its own
	if usable(path) {
		return path, nil
	}
	return path, Build(path)
}

// Build compiles the library to path, with $CC or the first compiler that it finds.
func Build(path string, extraFlags ...string) error {
	compiler, err := Compiler()
	if err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(path), "build-")
	if err != nil {
		return fmt.Errorf("build the shim: %w", err)
	}
	defer os.RemoveAll(work)
	if err := os.CopyFS(work, source); err != nil {
		return fmt.Errorf("build the shim: %w", err)
	}
	cc := exec.Command(compiler[0], compiler[1:]...)
	for _, args := range [][]string{compilerFlags, extraFlags, {"-o", "shim.so"}, sourceFiles("*.c"), {"-ldl"}} {
		cc.Args = append(cc.Args, args...)
	}
	cc.Dir = work
	if output, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("build the shim with %s (it needs the headers of libc and Linux; on Debian, libc6-dev): %w\n%s",
			compiler[0], err, output)
	}
	built := filepath.Join(work, "shim.so")
	if err := os.Chmod(built, 0o755); err != nil {
		return err
	}
	return os.Rename(built, path)
}

func sourceFiles(pattern string) []string {
	names, _ := fs.Glob(source, "c/"+pattern) // the patterns are well formed
	return names
}

// Compiler returns the command that Build runs.
func Compiler() ([]string, error) {
	words := strings.Fields(os.Getenv("CC"))
	if len(words) > 0 {
		return words, nil
	}
	for _, name := range []string{"cc", "gcc", "clang"} {
		if path, err := exec.LookPath(name); err == nil {
			return []string{path}, nil
		}
	}
	return nil, errors.New("building the shim needs a C compiler, once: install gcc and libc6-dev, or set CC")
}

// preloadable reports whether LD_PRELOAD, which splits at spaces and colons, can name path.
func preloadable(path string) bool { return !strings.ContainsAny(path, " :") }

func usable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && preloadable(path)
}

// CacheDir returns the directory for shims that are built here. Its path has no space or colon.
// It falls back on the temporary directory for a user with no home to write to.
func CacheDir() (string, error) {
	var candidates []string
	if cache, err := os.UserCacheDir(); err == nil {
		candidates = append(candidates, filepath.Join(cache, "softib"))
	}
	for _, temp := range []string{os.TempDir(), "/tmp"} {
		candidates = append(candidates, filepath.Join(temp, fmt.Sprintf("softib-cache-%d", os.Geteuid())))
	}
	for _, dir := range candidates {
		if filepath.IsAbs(dir) && preloadable(dir) && os.MkdirAll(dir, 0o755) == nil && holdsOwnCode(dir) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no place for the shim among %q: set XDG_CACHE_HOME to a directory that only you can write, "+
		"that allows execution, and that has no space or colon in its path", candidates)
}

// holdsOwnCode reports whether a library in dir can be loaded, and can only be ours.
func holdsOwnCode(dir string) bool {
	var st unix.Stat_t
	var mount unix.Statfs_t
	return unix.Lstat(dir, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR &&
		int(st.Uid) == os.Geteuid() && st.Mode&0o022 == 0 &&
		unix.Statfs(dir, &mount) == nil && mount.Flags&(unix.ST_NOEXEC|unix.ST_RDONLY) == 0
}
