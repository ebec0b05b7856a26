// Package strict tests the checks that find what hardware would punish: stale registrations, --memlock and --strict.
package strict
