// Package control finds, starts and talks to fabrics' daemons.
package control

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// FabricVariable names the fabric of the enclosing softib run, by its Place.
const FabricVariable = "SOFTIB_FABRIC"

// DefaultName is the fabric that is used when nothing names one.
const DefaultName = "default"

const (
	privatePrefix = "private-"
	maxName       = 40
	// maxRuntimeDir keeps every socket's path within the kernel's 107 bytes.
	maxRuntimeDir = 107 - maxName - len("//control")
)

// Place is the directory in which a fabric keeps its sockets and files while it runs.
type Place string

// Find returns the place of the fabric with a name. The empty name stands for
// the fabric of the enclosing softib run, or else the default one. USER/NAME is another user's.
func Find(name string) (Place, error) {
	enclosing := os.Getenv(FabricVariable)
	if filepath.IsAbs(enclosing) {
		place := Place(filepath.Clean(enclosing))
		if name == "" || name == place.Name() {
			return place, nil
		}
	}
	name = cmp.Or(name, enclosing, DefaultName)
	owner, rest, hasOwner := strings.Cut(name, "/")
	if hasOwner {
		name = rest
	}
	valid, _ := regexp.MatchString(`^\w[\w.-]*$`, name)
	if !valid || len(name) > maxName {
		return "", fmt.Errorf("%q cannot name a fabric: use at most %d letters, digits and _ . -, and start with neither . nor -", name, maxName)
	}
	if hasOwner {
		uid, err := LookUpUser(owner)
		if err != nil {
			return "", fmt.Errorf("%q cannot name a fabric: %w", owner+"/"+name, err)
		}
		if uid != ownUID() {
			return Place(filepath.Join(sharedDir(uid), name)), nil
		}
	}
	place, exists := ownShared(name)
	if exists {
		return place, nil
	}
	dir, err := RuntimeDir()
	return Place(filepath.Join(dir, name)), err
}

// NewPrivate returns the place for a fabric that ends with its starter's connection.
func NewPrivate() (Place, error) {
	dir, err := RuntimeDir()
	return Place(filepath.Join(dir, privatePrefix+strings.ToLower(rand.Text()[:10]))), err
}

// Name returns what --fabric calls the fabric.
func (p Place) Name() string { return filepath.Base(string(p)) }

// IsPrivate reports whether the place came from NewPrivate.
func (p Place) IsPrivate() bool { return strings.HasPrefix(p.Name(), privatePrefix) }

// ControlSocket is where this package's clients connect.
func (p Place) ControlSocket() string { return filepath.Join(string(p), "control") }

// CallSocket is where programs connect to make their system calls.
func (p Place) CallSocket() string { return filepath.Join(string(p), "calls") }

// GoSocket is where programs that use package verbs attach.
func (p Place) GoSocket() string { return filepath.Join(string(p), "go") }

// Trees is the parent of the nodes' sysfs trees.
func (p Place) Trees() string { return filepath.Join(string(p), "sysfs-trees") }

// SaveLog leaves a fabric's explanations behind until it starts again.
func (p Place) SaveLog(entries []why.Entry) error {
	text, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	return os.WriteFile(p.lastLog(), text, 0o600)
}

// LoadLog returns what SaveLog left.
func (p Place) LoadLog() (entries []why.Entry, err error) {
	text, err := os.ReadFile(p.lastLog())
	if err == nil {
		err = json.Unmarshal(text, &entries)
	}
	return entries, err
}

func (p Place) lastLog() string { return filepath.Join(p.parent(), "."+p.Name()+".why") }

func (p Place) stderr() string { return filepath.Join(string(p), "daemon-stderr") }

func (p Place) parent() string { return filepath.Dir(string(p)) }

// Remove clears away what a fabric has left. A place may come from the
// environment, so nothing else is touched. The caller holds the lock.
func (p Place) Remove() {
	os.RemoveAll(p.Trees())
	for _, path := range []string{p.ControlSocket(), p.CallSocket(), p.GoSocket(), p.NoticeSocket(), p.stderr(), p.daemonLock(), string(p)} {
		os.Remove(path)
	}
}

// Lock keeps the user's other processes from making or removing a place until unlock is called.
func (p Place) Lock() (unlock func(), err error) {
	dir, err := os.Open(p.parent())
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		dir.Close()
		return nil, fmt.Errorf("lock %s: %w", dir.Name(), err)
	}
	return func() { dir.Close() }, nil
}

// RuntimeDir returns the directory of this user's fabrics, and makes it if need be.
func RuntimeDir() (string, error) {
	parent, name := os.Getenv("XDG_RUNTIME_DIR"), "softib"
	// su and sudo leave the variable naming another user's directory.
	if info, err := os.Stat(parent); err != nil || !isMine(info) {
		parent, name = os.TempDir(), fmt.Sprint("softib-", os.Geteuid())
	}
	dir, err := realPath(parent, name)
	if err == nil && len(dir) > maxRuntimeDir {
		hash := fnv.New64a()
		hash.Write([]byte(dir))
		dir, err = realPath("/tmp", fmt.Sprintf("softib-%d-%x", os.Geteuid(), hash.Sum64()))
	}
	if err != nil {
		return "", fmt.Errorf("no directory for fabrics; set XDG_RUNTIME_DIR or TMPDIR: %w", err)
	}
	return dir, makeOwnDir(dir)
}

// realPath has no links in it, so that the shim can recognise it in what the kernel reports.
func realPath(parent, name string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent)
	}
	return filepath.Join(parent, name), err
}

func makeOwnDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("no directory for fabrics; set XDG_RUNTIME_DIR or TMPDIR: %w", err)
	}
	info, err := os.Lstat(dir)
	if err == nil && (!isMine(info) || info.Mode().Perm()&0o022 != 0) {
		return fmt.Errorf("%s must be a directory that belongs to you and that nobody else can write to; remove it, or set XDG_RUNTIME_DIR", dir)
	}
	return err
}

func isMine(info fs.FileInfo) bool {
	return info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
