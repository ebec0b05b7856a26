package install

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A release is the directory that scripts/release has filled.
type release string

const version = "1.2.3"

func TestRelease(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		harness.Missing(t, "the packages are tried on amd64")
	}
	harness.Require(t, "aarch64-linux-gnu-gcc")
	sh := builder(t)
	sh.Run(harness.Root(t)+"/scripts/release", version, ".")
	sh.Run("sha256sum", "--check", "SHA256SUMS").Want(`\A(softib.*: OK\n){6}\z`)
	r := release(sh.Dir())
	t.Run("tarball", r.testTarball)
	t.Run("deb", r.testDeb)
	t.Run("rpm", r.testRPM)
	t.Run("symbol versions", r.testSymbolVersions)
	t.Run("old glibc", r.testOldGlibc)
	t.Run("arm64 packages", r.testARM64Packages)
	t.Run("arm64 under qemu", r.testARM64)
}

func TestReleaseWantsAVersion(t *testing.T) {
	for _, args := range [][]string{{}, {"latest"}, {"1.2"}, {"1.2.3 -X x=y"}} {
		if r := harness.Machine(t).Try(append([]string{harness.Root(t) + "/scripts/release"}, args...)...).Want("^usage:"); r.Status != 2 {
			t.Errorf("%q: status %d", args, r.Status)
		}
	}
}

// unpack returns the prefix that the tarball holds.
func (r release) unpack(t *testing.T, arch string) string {
	sh, name := harness.Machine(t), fmt.Sprintf("softib-%s-linux-%s", version, arch)
	sh.Run("tar", "-xpzf", filepath.Join(string(r), name+".tar.gz"))
	return filepath.Join(sh.Dir(), name)
}

func shimIn(t *testing.T, prefix string) string {
	t.Helper()
	shims := must(filepath.Glob(prefix + "/lib/softib/*"))
	if len(shims) != 1 {
		t.Fatalf("the shims are %q", shims)
	}
	return shims[0]
}

func wantInstalled(t *testing.T, prefix, zshDir string) {
	t.Helper()
	user := newcomer(t, prefix, withoutCompilers()...)
	user.Run("sh", "-c", "softib version").Want(`^softib version v` + version + ` .* linux/amd64$`)
	user.Try("sh", "-c", "cc --version || gcc --version || clang --version || echo none").Want("^none$")
	wantTransfer(t, user, prefix+"/lib/softib/")
	user.Run("sh", "-ec", `cd "$0/share"
		zcat man/man1/softib.1.gz | groff -man -Tascii -P-cbou
		bash -c '. bash-completion/completions/softib; complete -p softib'
		head -n 1 "zsh/$1/_softib" fish/vendor_completions.d/softib.fish`, prefix, zshDir).
		Want(`softib run \[flags\]`, "__start_softib", "^#compdef softib", "fish completion for softib")
	wantNotices(t, prefix)
	wantLiveLinks(t, prefix+"/share/doc/softib")
}

func (r release) testTarball(t *testing.T) {
	wantInstalled(t, r.unpack(t, "amd64"), "site-functions")

	sh := harness.Machine(t)
	sh.Run("sh", "-ec", `cp "$0"/*.tar.gz .`+"\n"+harness.CodeUnder(t, "docs/install.md", "From a tarball")+
		`ln -s "$(command -v softib)" link; ./link run --private -- printenv LD_PRELOAD`, string(r)).
		Want(`^ok +transfer`, "^"+sh.Dir()+".*/lib/softib/libsoftib-")
}

// administrator is root only in a namespace. Packages go into its working directory.
func administrator(t *testing.T) harness.Shell {
	return harness.Unprivileged(t).WithWrapper(harness.Unshare(t, "--map-root-user")...)
}

func (r release) testDeb(t *testing.T) {
	admin := administrator(t)
	admin.Run("sh", "-ec", "mkdir -p var/lib/dpkg/updates; dpkg-query --status libc6 >var/lib/dpkg/status")
	dpkg := func(args ...string) harness.Result {
		return admin.Try(append([]string{"dpkg", "--root", admin.Dir(), "--log", "/dev/null"}, args...)...)
	}
	dpkg("--install", fmt.Sprintf("%s/softib_%s_amd64.deb", r, version)).Want("softib depends on ibverbs-providers")
	admin.Run("sh", "-ec", "dpkg-query --status ibverbs-providers >>var/lib/dpkg/status")
	dpkg("--configure", "softib").Want("Setting up softib")
	dpkg("--status", "softib").Want("^Status: install ok installed")
	wantInstalled(t, admin.Dir()+"/usr", "vendor-completions")
	dpkg("--purge", "softib")
	admin.Run("test", "!", "-e", "usr")
}

func (r release) testRPM(t *testing.T) {
	admin, file := administrator(t), fmt.Sprintf("%s/softib-%s-1.x86_64.rpm", r, version)
	admin.Run("rpm", "--query", "--requires", "--package", file).Want(`^glibc >= 2\.28$`, `^libibverbs$`)
	// What it requires is installed, but not by rpm.
	admin.Run("rpm", "--root", admin.Dir(), "--dbpath", "/rpmdb", "--install", "--nodeps", file)
	wantInstalled(t, admin.Dir()+"/usr", "site-functions")
}

func (r release) testSymbolVersions(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		harness.Machine(t).Run("readelf", "--wide", "--dyn-syms", shimIn(t, r.unpack(t, arch))).
			Want(`UND dlsym@GLIBC_2\.(2\.5|17)\b`).Reject(`GLIBC_2\.(29|[3-9]\d)`, "__isoc23", "GLIBC_PRIVATE")
	}
}

// wantPingpong runs a program with a wrapper against this machine's own ibv_rc_pingpong, as server and as client.
func wantPingpong(t *testing.T, wrapper ...string) {
	t.Helper()
	f := harness.Start(t)
	ours, foreign := f.Node("node1"), f.Node("node2").WithWrapper(wrapper...)
	for _, pair := range []harness.Pair{{Server: ours, Client: foreign}, {Server: foreign, Client: ours}} {
		pair.Addr = "127.0.0.1"
		f.WantBytes(2*10*16384, func() {
			server, client := pair.Run(harness.Argv("ibv_rc_pingpong -e -c -s 16384 -n 10")...)
			server.Reject("invalid data", "cannot be preloaded")
			client.Reject("cannot be preloaded")
		})
	}
}

// glibc 2.28 is like 2.31: dl and pthread are libraries of their own, and stat is __xstat.
func (r release) testOldGlibc(t *testing.T) {
	sysroot, rdmaCore := tool(t, "glibc-2.28/x86_64-conda-linux-gnu/sysroot"), harness.NewRDMACore(t)
	load := fmt.Sprintf("LD_PRELOAD=%s exec %s/lib64/ld-2.28.so --library-path %[2]s/lib64:%s/lib ",
		shimIn(t, r.unpack(t, "amd64")), sysroot, rdmaCore)
	wantPingpong(t, "sh", "-c", load+rdmaCore+`/bin/"$0" "$@"`)

	program := harness.CompileC(t, "testdata/old_glibc.c", "--sysroot="+sysroot, "-B"+sysroot+"/usr/lib64",
		"-L"+sysroot+"/usr/lib64", "-Wl,-rpath-link="+sysroot+"/lib64", "-ldl")
	harness.Start(t).Node("node1").Run("sh", "-c", load+program).Want("^all is well on glibc 2.28$")
}

func (r release) testARM64Packages(t *testing.T) {
	sh, prefix := harness.Machine(t), r.unpack(t, "arm64")
	for _, path := range []string{prefix + "/bin/softib", shimIn(t, prefix)} {
		file := must(elf.Open(path))
		defer file.Close()
		if file.Machine != elf.EM_AARCH64 {
			t.Errorf("%s is for %v", path, file.Machine)
		}
	}
	deb, rpm := fmt.Sprintf("%s/softib_%s_arm64.deb", r, version), fmt.Sprintf("%s/softib-%s-1.aarch64.rpm", r, version)
	sh.Run("dpkg-deb", "--field", deb, "Architecture").Want("^arm64$")
	sh.Run("rpm", "--query", "--queryformat", "%{ARCH}", "--package", rpm).Want("^aarch64$")
	sh.Run("sh", "-ec", `
		dpkg-deb --extract "$0" deb
		mkdir rpm
		rpm2cpio "$1" | cpio -id --no-absolute-filenames -D rpm
		for package in deb rpm; do diff -r "$2/bin" $package/usr/bin; diff -r "$2/lib" $package/usr/lib; done`, deb, rpm, prefix)
}

func (r release) testARM64(t *testing.T) {
	harness.Require(t, "qemu-aarch64")
	prefix, root := r.unpack(t, "arm64"), tool(t, "arm64")
	wantPingpong(t, "sh", "-c", fmt.Sprintf(`LD_PRELOAD= exec qemu-aarch64 -L %s -E LD_PRELOAD=%s %[1]s/usr/bin/"$0" "$@"`, root, shimIn(t, prefix)))

	// The kernel starts the daemon, so it must know to use qemu. From Linux 6.7 on, a namespace has its own list for that.
	const rule = `:arm64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:` // e_machine
	harness.Machine(t).WithWrapper(harness.Unshare(t, "--map-root-user", "--mount")...).Run("sh", "-ec", `
		mkdir formats
		mount -t binfmt_misc none formats
		printf %s "$2" >formats/register
		export PATH="$0/bin:$1/usr/bin" QEMU_LD_PREFIX="$1"
		softib version
		softib doctor`, prefix, root, rule).Want(` linux/arm64$`, `^ok +shim +`+prefix, `^ok +transfer`)
}
