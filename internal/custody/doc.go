// Package custody has no code. Its test holds every custodian to the same rules.
package custody
