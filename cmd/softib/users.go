package main

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/daemon/control"
)

// usersFlag adds a user each time that it is given.
type usersFlag struct{ value *control.Users }

func (f usersFlag) String() string { return string(*f.value) }
func (f usersFlag) Type() string   { return "NAME" }

func (f usersFlag) Set(name string) error {
	uid, err := control.LookUpUser(name)
	if err == nil {
		*f.value = f.value.With(uid)
	}
	return err
}

// checkUsers refuses a running fabric that does not admit a user who was asked for.
func checkUsers(name string, asked, has control.Users) error {
	if missing := slices.DeleteFunc(asked.IDs(), has.Has); len(missing) > 0 {
		return fmt.Errorf("fabric %s is already running without --allow-user %d: end it with softib down, or name another with --fabric", name, missing[0])
	}
	return nil
}
