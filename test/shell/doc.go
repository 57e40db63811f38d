// Package shell tests `runnerctl shell` with AWS's own plugin, built from the source that plugin/go.mod pins.
// It needs the build tag "lab", and root.
//
// The sandbox is Session Manager's API. A stand-in is its stream and the SSM agent: it runs the session's
// command on a terminal, with the real sudo, among the folders that a machine has.
package shell
