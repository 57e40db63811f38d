// Package serve runs the real controller, launcher and reconciler against the sandbox, in
// testing/synctest's time, with a model of the guard on each machine.
//
//	go test ./test/simulation/serve                              # each trouble alone, and the default histories
//	go test ./test/simulation/serve -v -run History -histories 2000 -timeout 0
//	go test ./test/simulation/serve -v -run History -history 17  # one history, with its log
//
// Every test and history is held to the invariants in invariants_test.go. A history's events are
// fixed by its number. The order of calls that fall in the same instant is Go's, so a rare failure may take several runs.
package serve
