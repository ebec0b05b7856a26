// Package models runs stock programs on each adapter model, under that model's own provider.
package models
