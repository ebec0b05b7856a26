# Functions that install what the other scripts need. Sourced, with the repository as the current directory.

staticcheck_version=v0.8.2
nfpm_version=v2.48.0
tool_cache=${XDG_CACHE_HOME:-$HOME/.cache}/softib-test
PATH=$PATH:/usr/local/go/bin:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }
die() { printf '%s: %s\n' "$0" "$*" >&2; exit 1; }

# usage prints the comment that heads the script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "scripts/${0##*/}" >&2; exit 2; }

# Scripts that start together, from any clone, install one after the other. Neither apt nor conda would wait.
begin_installing() {
	mkdir -p "$tool_cache"
	exec {install_lock}>"$tool_cache/lock"
	flock -n "$install_lock" || { say "Waiting for another script to finish installing"; flock "$install_lock"; }
}

# This also unlocks the copy that a newly started service may have inherited.
end_installing() {
	flock -u "$install_lock"
	exec {install_lock}>&-
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "this needs root, and sudo is not installed. As root, run: $*"
	fi
}

# listed_packages [SECTION] prints one section of packages.txt, or all of them.
listed_packages() {
	awk -v want="${1:+[$1]}" '/^\[/ { section = $0; next } /^[a-z]/ && (!want || section == want)' scripts/packages.txt
}

install_packages() {
	if ! command -v apt-get >/dev/null; then
		say "No apt-get here: going on as if the equivalents of these are installed: $*"
		return
	fi
	local package before missing=()
	for package; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "Installing ${missing[*]}"
	before=$(installed_packages)
	as_root apt-get update -qq
	# Slim images leave out /usr/share/doc, where rdma-core's own tests are.
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o Acquire::Retries=3 \
		-o 'Dpkg::Options::=--path-include=/usr/share/doc/rdma-core/*' "${missing[@]}"
	[[ ! -d /run/systemd/system ]] || disable_services $(comm -13 <(echo "$before") <(installed_packages))
}

installed_packages() { dpkg-query -W -f '${db:Status-Status} ${binary:Package}\n' | sed -n 's/^installed //p' | sort; }

# disable_services PACKAGE... undoes Debian's starting of a new package's servers, such as NFS's. The tests start their own.
disable_services() {
	local unit
	for unit in $(dpkg-query -L "$@" | sed -nE 's,^(/usr)?/lib/systemd/system/([^/@]+\.(socket|service|target))$,\2,p'); do
		as_root systemctl --quiet disable --now "$unit" || say "$unit could not be disabled"
	done
}

# Any Go from 1.21 on fetches the release that go.mod names. Older ones cannot even read the file.
go_is_usable() { GOTOOLCHAIN=auto go list -m >/dev/null 2>&1; }

install_go() {
	export GOTOOLCHAIN=auto
	go_is_usable && return
	local want
	want=$(awk '$1 == "go" { print $2 }' go.mod)
	PATH=$tool_cache/go/bin:$PATH
	command -v go >/dev/null || install_packages ca-certificates golang-go
	go_is_usable || fetch_go "$want" || conda_create go go-nocgo || true
	hash -r
	go_is_usable || die "softib needs Go $want, or any Go from 1.21 on that can fetch it: see https://go.dev/doc/install"
}

# fetch_go VERSION has an older Go download and verify a release as a module, and does to it what a newer one would.
fetch_go() (
	local modules=$tool_cache/go.modules release file
	release=golang.org/toolchain@v0.0.1-go$1.linux-$(go env GOHOSTARCH) || return
	say "Fetching Go $1"
	mkdir -p "$modules" && cd "$modules" && GOMODCACHE=$modules GOFLAGS=-modcacherw go mod download "$release" || return
	chmod +x "$release"/bin/* "$release"/pkg/tool/*/* || return
	while read -r file; do cp "$file" "${file%_go.mod}go.mod" || return; done < <(find "$release" -name _go.mod)
	rm -rf ../go && mv "$release" ../go && rm -rf "$modules"
)

# conda_create NAME PACKAGE... installs conda-forge packages under $tool_cache/NAME.
conda_create() {
	local tool
	tool=$(type -P micromamba mamba conda | head -n 1) || true
	[[ -n $tool ]] || return 1
	say "Installing ${*:2} from conda-forge"
	"$tool" create -q -y -p "$tool_cache/$1" --override-channels -c conda-forge "${@:2}"
}

install_new_rdma_core() {
	[[ -e $tool_cache/rdma-core-65/lib/libibverbs.so ]] || conda_create rdma-core-65 rdma-core=65 || {
		say "rdma-core 65 could not be installed. It comes from conda-forge, so micromamba, mamba or conda must be on PATH:"
		say "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
		return 1
	}
}

# The two MPIs cannot share a prefix. Debian's etcd would start a service on the machine.
install_new_middleware() {
	[[ -x $tool_cache/openmpi-5/bin/mpirun ]] || conda_create openmpi-5 openmpi=5.0 ucx=1.22 libfabric=2 || return
	[[ -x $tool_cache/mpich/bin/mpirun ]] || conda_create mpich mpich=5.0 ucx=1.22 libfabric=2 || return
	[[ -x $tool_cache/etcd/bin/etcd ]] || conda_create etcd etcd=3.4
}

# install_go_tool PACKAGE VERSION builds a program outside go.mod, and puts it on PATH.
install_go_tool() {
	local dir=$tool_cache/${1##*/}-$2-$(go env GOVERSION)
	PATH=$dir:$PATH
	[[ -x $dir/${1##*/} ]] && return
	say "Building ${1##*/} $2"
	CGO_ENABLED=0 GOTOOLCHAIN=$(go env GOVERSION) GOBIN=$dir go install "$1@$2"
}

install_staticcheck() { install_go_tool honnef.co/go/tools/cmd/staticcheck $staticcheck_version; }
install_nfpm() { install_go_tool github.com/goreleaser/nfpm/v2/cmd/nfpm $nfpm_version; }

# Debian's rdma-core for arm64, only unpacked. Its own package lists leave the machine's architectures alone.
install_arm64_rdma_core() (
	local root=$tool_cache/arm64 state=$tool_cache/arm64.apt deb
	[[ -d $root ]] && return
	say "Unpacking rdma-core for arm64"
	local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
		-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state")
	mkdir -p "$state/lists/partial" && cd "$state" && "${apt[@]}" update &&
		"${apt[@]}" download libc6 libnl-3-200 libnl-route-3-200 libibverbs1 ibverbs-providers ibverbs-utils || return
	for deb in *.deb; do dpkg-deb --extract "$deb" root || return; done
	mv root "$root" && rm -rf "$state"
)

# What the packages and the Action are tried with.
install_release_judges() {
	[[ -d $tool_cache/glibc-2.28/x86_64-conda-linux-gnu ]] || conda_create glibc-2.28 sysroot_linux-64=2.28 || return
	[[ -x $tool_cache/actionlint/bin/actionlint ]] || conda_create actionlint actionlint=1.7.12 || return
	install_arm64_rdma_core
}

# tools/rxe-vm downloads its kernel and its QEMU with apt, which needs the package lists.
install_guest_kernel() {
	[[ -d $tool_cache/rxe-vm/linux && -d $tool_cache/rxe-vm/qemu ]] && return
	command -v apt-get >/dev/null || return 1
	[[ -n $(apt-cache pkgnames linux-image-) ]] || (as_root apt-get update -qq) || return 1
	XDG_CACHE_HOME=$tool_cache tools/rxe-vm -- true
}
