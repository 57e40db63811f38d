package runner

import (
	"context"
	"fmt"
	"regexp"

	"github.com/google/go-github/v57/github"
)

// Download is the runner application for one architecture.
type Download struct {
	URL     string
	Version string // an image that has this version or a later one skips the download
	SHA256  string
	Token   string // short-lived bearer for the URL, where the server wants one
}

var archiveVersion = regexp.MustCompile(`-(\d+\.\d+\.\d+)\.tar\.gz$`)

// Download returns the Linux runner that GitHub offers this scope now, for
// "x64" or "arm64". It is asked each time: releases roll out gradually, and
// a runner a month behind gets no jobs.
func (c *Client) Download(ctx context.Context, scope Scope, arch string) (Download, error) {
	var offers []*github.RunnerApplicationDownload
	err := c.do(ctx, call{scope, "manage the runners of", manageRunners, repeatable}, func(gh *github.Client) (resp *github.Response, err error) {
		if scope.IsOrg() {
			offers, resp, err = gh.Actions.ListOrganizationRunnerApplicationDownloads(ctx, scope.Owner)
		} else {
			offers, resp, err = gh.Actions.ListRunnerApplicationDownloads(ctx, scope.Owner, scope.Repo)
		}
		return resp, err
	})
	if err != nil {
		return Download{}, err
	}
	for _, offer := range offers {
		version := archiveVersion.FindStringSubmatch(offer.GetFilename())
		if offer.GetOS() != "linux" || offer.GetArchitecture() != arch || version == nil {
			continue
		}
		d := Download{offer.GetDownloadURL(), version[1], offer.GetSHA256Checksum(), offer.GetTempDownloadToken()}
		if d.SHA256 == "" {
			d.SHA256, err = c.releasedChecksum(ctx, scope, d.Version, arch)
		}
		return d, err
	}
	return Download{}, fmt.Errorf("GitHub offers %s no runner for linux-%s: choose an instance type of another architecture", scope.Name(), arch)
}

// releasedChecksum reads the checksum from the runner's release notes, for
// servers that leave it out of their offer.
func (c *Client) releasedChecksum(ctx context.Context, scope Scope, version, arch string) (string, error) {
	var release *github.RepositoryRelease
	err := c.do(ctx, call{scope, "read the checksum of runner " + version + " for", public, repeatable}, func(gh *github.Client) (resp *github.Response, err error) {
		release, resp, err = gh.Repositories.GetReleaseByTag(ctx, "actions", "runner", "v"+version)
		return resp, err
	})
	if err != nil {
		return "", err
	}
	sum := regexp.MustCompile(`BEGIN SHA linux-` + regexp.QuoteMeta(arch) + ` -->\s*([0-9a-f]{64})\s*<!--`).FindStringSubmatch(release.GetBody())
	if sum == nil {
		return "", fmt.Errorf("GitHub publishes no checksum for runner %s (linux-%s), and we install nothing unverified", version, arch)
	}
	return sum[1], nil
}
