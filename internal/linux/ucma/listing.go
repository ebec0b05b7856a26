package ucma

import (
	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/cm/rdmacm"
)

// Sockaddr returns an address as programs get it.
func Sockaddr(a rdmacm.Addr) (storage abi.SockaddrStorage) {
	encodeAddr(storage[:], a)
	return storage
}
