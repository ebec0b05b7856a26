package shim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Publish returns the library at a path that every user can read, so that a program may change user and
// then run another. If need be, that is a copy in dir. Where dir cannot hold code, the library stays.
func Publish(library, dir string) (string, error) {
	if isPublic(library) || !holdsOwnCode(dir) {
		return library, nil
	}
	public := filepath.Join(dir, filepath.Base(library))
	if usable(public) {
		return public, nil
	}
	if err := copyInOneStep(library, public); err != nil {
		return "", fmt.Errorf("copy the shim for other users: %w", err)
	}
	return public, nil
}

func isPublic(path string) bool {
	for need := os.FileMode(0o004); path != "/"; path, need = filepath.Dir(path), 0o001 {
		if info, err := os.Stat(path); err != nil || info.Mode()&need == 0 {
			return false
		}
	}
	return true
}

func copyInOneStep(from, to string) error {
	code, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(to), ".shim-")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(code)
	if err = errors.Join(err, next.Chmod(0o755), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), to)
}
