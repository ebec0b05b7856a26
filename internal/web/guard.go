package web

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// TokenVariable names the environment variable that fixes the token. A flag would show it to every user.
const TokenVariable = "SOFTIB_UI_TOKEN"

const minTokenLen = 16

func chooseToken() (string, error) {
	switch token := os.Getenv(TokenVariable); {
	case token == "":
		return randomText(), nil
	case len(token) < minTokenLen || url.QueryEscape(token) != token:
		return "", fmt.Errorf("%s must be %d or more letters, digits and characters of -_.~", TokenVariable, minTokenLen)
	default:
		return token, nil
	}
}

func randomText() string {
	var random [16]byte
	rand.Read(random[:])
	return hex.EncodeToString(random[:])
}

// guard decides whether a request may go on. There is no cookie, since browsers show those to every port of a host.
func guard(r request, token string) (refused response, ok bool) {
	hosts, origin := r.header.Values("Host"), r.header.Get("Origin")
	if len(hosts) != 1 || !isLoopback(hosts[0]) {
		return refusal(statusForbidden, "softib ui answers only as 127.0.0.1, [::1] or localhost"), false
	}
	// Another site may link to the page, but may fetch nothing. Plain GETs carry no Origin.
	site := r.header.Get("Sec-Fetch-Site")
	fetchedByOther := site != "" && site != "same-origin" && site != "none" && r.header.Get("Sec-Fetch-Dest") != "document"
	if fetchedByOther || origin != "" && origin != "http://"+hosts[0] {
		return refusal(statusForbidden, "softib ui answers no other origin"), false
	}
	given, inHeader := strings.CutPrefix(r.header.Get("Authorization"), "Bearer ")
	if !inHeader {
		given = r.url.Query().Get("token")
	}
	if subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1 {
		return refusal(statusUnauthorized, "this needs the token in the address that softib ui printed"), false
	}
	return response{}, true
}

// isLoopback takes any port, which an SSH tunnel may change, but no name that DNS could point here.
func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return name == "127.0.0.1" || name == "::1" || name == "localhost"
}
