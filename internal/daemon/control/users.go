package control

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Users is a set of user ids: in decimal, ascending, with commas between. As a string it leaves a Shape comparable.
type Users string

// IDs lists the set.
func (u Users) IDs() (ids []uint32) {
	for text := range strings.SplitSeq(string(u), ",") {
		if id, err := strconv.ParseUint(text, 10, 32); err == nil {
			ids = append(ids, uint32(id))
		}
	}
	return ids
}

// Has reports whether a user is in the set.
func (u Users) Has(uid uint32) bool { return slices.Contains(u.IDs(), uid) }

// With returns the set with one more user.
func (u Users) With(uid uint32) Users {
	var texts []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append(u.IDs(), uid)))) {
		texts = append(texts, fmt.Sprint(id))
	}
	return Users(strings.Join(texts, ","))
}

// LookUpUser takes a name, or a number, which needs no account.
func LookUpUser(name string) (uid uint32, err error) {
	text := name
	if account, err := user.Lookup(name); err == nil {
		text = account.Uid
	}
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || uint32(id) == noID {
		return 0, fmt.Errorf("there is no user %q: give a name from /etc/passwd, or a user id", name)
	}
	return uint32(id), nil
}

// sharedDir holds those of a user's fabrics that admit others. They cannot enter the runtime
// directory, and must find this one from the user's id alone. The shim knows the name too.
func sharedDir(uid uint32) string {
	dir, _ := realPath("/tmp", fmt.Sprint("softib-shared-", uid)) // without /tmp, using it fails
	return dir
}

func ownUID() uint32 { return uint32(os.Geteuid()) }

// IsShared reports whether the place is one in which the users whom its owner admits can find a fabric.
func (p Place) IsShared() bool { return p.parent() == sharedDir(p.Owner()) }

// Owner returns the only user who may have a daemon at the place.
func (p Place) Owner() uint32 {
	var uid uint32
	if _, err := fmt.Sscanf(filepath.Base(p.parent()), "softib-shared-%d", &uid); err == nil && p.parent() == sharedDir(uid) {
		return uid
	}
	return ownUID()
}

// IsOwn reports whether this user may start a fabric at the place.
func (p Place) IsOwn() bool { return p.Owner() == ownUID() }

// For returns where a fabric of this name and a shape belongs. One that is running stays where it is.
func (p Place) For(shape Shape) (Place, error) {
	if shape.AllowUsers == "" || !p.IsOwn() {
		return p, nil
	}
	if conn, err := dialSocket(p); err == nil {
		return p, conn.Close()
	}
	dir := sharedDir(ownUID())
	err := makeOwnDir(dir)
	if err == nil {
		err = os.Chmod(dir, 0o711)
	}
	return Place(filepath.Join(dir, p.Name())), err
}

// ownShared finds a fabric of this user's that admits others.
func ownShared(name string) (Place, bool) {
	place := Place(filepath.Join(sharedDir(ownUID()), name))
	if info, err := os.Lstat(place.parent()); err != nil || !isMine(info) {
		return "", false
	}
	_, err := os.Lstat(place.ControlSocket())
	return place, err == nil
}

// The format of a POSIX access control list: linux/posix_acl.h and posix_acl_xattr.h.
const (
	aclVersion                                       = 2
	aclOwner, aclUser, aclGroup, aclMask, aclAllElse = 0x01, 0x02, 0x04, 0x10, 0x20
	noID                                             = 1<<32 - 1
)

type aclEntry struct {
	Tag, Permissions uint16
	ID               uint32
}

// grantAccess lets users into a new place. The daemon checks each connection besides.
func (p Place) grantAccess(users Users) error {
	if users == "" {
		return nil
	}
	const search, all = 1, 7
	entries := []aclEntry{{aclOwner, all, noID}}
	for _, uid := range users.IDs() {
		entries = append(entries, aclEntry{aclUser, search, uid})
	}
	entries = append(entries, aclEntry{aclGroup, 0, noID}, aclEntry{aclMask, search, noID}, aclEntry{aclAllElse, 0, noID})
	list, err := binary.Append(binary.LittleEndian.AppendUint32(nil, aclVersion), binary.LittleEndian, entries)
	if err == nil && unix.Setxattr(string(p), "system.posix_acl_access", list, 0) != nil {
		err = os.Chmod(string(p), 0o711) // the file system has no such lists
	}
	if err != nil {
		return err
	}
	return os.Chmod(p.ControlSocket(), 0o666)
}
