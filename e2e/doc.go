// Package e2e tests txmesh from outside, as real processes, and judges it by the chain's state.
package e2e
