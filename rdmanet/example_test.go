package rdmanet_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/softib/softib/rdmanet"
	"github.com/softib/softib/verbs"
)

// check stands for a program's handling of errors.
func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// An HTTP server on one node, and its client on another.
func Example() {
	ctx := context.Background()
	f := check(verbs.NewFabric(verbs.FabricConfig{}))
	defer f.Close()

	listener := check(rdmanet.Listen(check(f.Open(ctx, "node2")), ":80"))
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "hello from", r.Host)
	}))

	device := check(f.Open(ctx, "node1"))
	client := http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return rdmanet.Dial(ctx, device, address)
		},
	}}
	response := check(client.Get("http://node2/"))
	defer response.Body.Close()
	check(io.Copy(os.Stdout, response.Body))
	// Output: hello from node2
}
