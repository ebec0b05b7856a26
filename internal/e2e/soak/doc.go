// Package soak runs a seeded mixture of stock programs on long-lived fabrics while it kills and stops
// them, pulls their cables and loses their packets. scripts/soak is its long form. The same mixture
// runs under the race detector, ASan and UBSan.
package soak
