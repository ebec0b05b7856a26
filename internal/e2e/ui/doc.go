// Package ui tests softib ui in Chromium, its metrics with Prometheus's parser, and softib status --watch.
package ui
