// Package web serves the page and the metrics of softib ui. It is a client of the
// daemon like any other command, so a browser never talks to the process that holds the fabric.
package web

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/softib/softib/internal/daemon/control"
)

const (
	maxHeaderBytes = 64 << 10 // browsers send every cookie that anything on localhost has set
	readTimeout    = 30 * time.Second
	writeTimeout   = 2 * readTimeout // this includes the wait for the daemon
)

// Server shows one fabric.
type Server struct {
	http *http.Server
	url  string
}

// Listen starts to serve on a port of 127.0.0.1, or on a free one for port 0.
func Listen(client *control.Client, port uint16) (*Server, error) {
	token, err := chooseToken()
	if err != nil {
		return nil, err
	}
	fabric := fabricInfo{Instance: rand.Text(), Name: client.Place.Name(), Shape: client.Hello.Shape}
	if err := client.Call(control.Request{Op: control.OpGraph, Hold: true}, &fabric.Graph); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		return nil, err
	}
	client.GiveUpIfBusy = true // the page says why it has no answer, and asks again
	server := newHTTPServer(client, fabric, token)
	go server.Serve(listener)
	return &Server{http: server, url: fmt.Sprintf("http://%v/?token=%s", listener.Addr(), token)}, nil
}

func newHTTPServer(daemon daemon, fabric fabricInfo, token string) *http.Server {
	return &http.Server{
		Handler:                      guard(token, newHandler(daemon, fabric)),
		MaxHeaderBytes:               maxHeaderBytes,
		ReadTimeout:                  readTimeout, // also for the headers alone, and for an idle connection
		WriteTimeout:                 writeTimeout,
		DisableGeneralOptionsHandler: true, // it would answer "OPTIONS *" without the guard
	}
}

// URL returns the page's address, with the token.
func (s *Server) URL() string { return s.url }

// Close stops listening, and closes every connection.
func (s *Server) Close() error { return s.http.Close() }
