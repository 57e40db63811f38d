package scaleset

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

const (
	setsPath    = "_apis/runtime/runnerscalesets"
	runnersPath = "_apis/distributedtask/pools/0/agents"

	// defaultGroupID is also the one group that a repository has.
	defaultGroupID = 1
)

// Set is a scale set.
type Set struct {
	ID         int64      `json:"id,omitempty"`
	Name       string     `json:"name"`
	GroupID    int64      `json:"runnerGroupId"`
	Labels     []Label    `json:"labels"`
	Statistics Statistics `json:"statistics,omitzero"`
	Setting    struct {
		DisableUpdate bool `json:"disableUpdate"`
	} `json:"RunnerSetting"`
}

// Label is one of the labels that runs-on is matched against.
type Label struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Statistics are GitHub's counts of a set's jobs. They are sometimes wrong, either way.
type Statistics struct {
	Available int `json:"totalAvailableJobs"` // offered, and still to be acquired
	Assigned  int `json:"totalAssignedJobs"`  // waiting and running
	Running   int `json:"totalRunningJobs"`
}

// LabelNames returns the names of the set's labels.
func (s Set) LabelNames() []string {
	return lo.Map(s.Labels, func(l Label, _ int) string { return l.Name })
}

func setPath(id int64, rest string) string { return fmt.Sprintf("%s/%d%s", setsPath, id, rest) }

func (c *Client) groupID(ctx context.Context, group string) (int64, error) {
	if group == "" {
		return defaultGroupID, nil
	}
	found, err := decode[list[struct{ ID int64 }]](c.call(ctx, http.MethodGet, "_apis/runtime/runnergroups/", url.Values{"groupName": {group}}, nil))
	if err == nil && len(found.Value) == 0 {
		err = errors.New("there is none of that name")
	}
	if err != nil {
		return 0, failed(err, "find runner group %q", group)
	}
	return found.Value[0].ID, nil
}

// Find returns the set of that name in the runner group, or ErrSetGone. The group "" is the default one.
func (c *Client) Find(ctx context.Context, group, name string) (Set, error) {
	id, err := c.groupID(ctx, group)
	if err != nil {
		return Set{}, err
	}
	query := url.Values{"runnerGroupId": {strconv.FormatInt(id, 10)}, "name": {name}}
	found, err := decode[list[Set]](c.call(ctx, http.MethodGet, setsPath, query, nil))
	if err == nil && len(found.Value) == 0 {
		err = ErrSetGone
	}
	if err != nil {
		return Set{GroupID: id}, failed(err, "find scale set %s", name)
	}
	return found.Value[0], nil
}

// Ensure finds the set, or creates it with its name as its first label. An existing set keeps its labels.
func (c *Client) Ensure(ctx context.Context, group, name string, moreLabels []string) (Set, error) {
	set, err := c.Find(ctx, group, name)
	if !errors.Is(err, ErrSetGone) {
		return set, err
	}
	set.Name = name
	for _, label := range lo.UniqBy(append([]string{name}, moreLabels...), strings.ToLower) {
		set.Labels = append(set.Labels, Label{label, "System"})
	}
	set.Setting.DisableUpdate = true // each machine installs the current runner, and an update would only delay its job
	set, err = decode[Set](c.call(ctx, http.MethodPost, setsPath, nil, encode(set)))
	if errors.Is(err, errSetExists) { // made by another copy, or by a try whose reply was lost
		return c.Find(ctx, group, name)
	}
	return set, failed(err, "create scale set %s", name)
}

// Move puts a set in another runner group.
func (c *Client) Move(ctx context.Context, set Set, group string) error {
	id, err := c.groupID(ctx, group)
	if err == nil {
		_, err = c.call(ctx, http.MethodPatch, setPath(set.ID, ""), nil, encode(map[string]int64{"runnerGroupId": id}))
	}
	return failed(err, "move scale set %s", set.Name)
}

// Rename frees a set's name. Its labels stay as they are.
func (c *Client) Rename(ctx context.Context, set Set, name string) error {
	_, err := c.call(ctx, http.MethodPatch, setPath(set.ID, ""), nil, encode(map[string]string{"name": name}))
	return failed(err, "rename scale set %s", set.Name)
}

// Delete deletes a set.
func (c *Client) Delete(ctx context.Context, set Set) error {
	_, err := c.call(ctx, http.MethodDelete, setPath(set.ID, ""), nil, nil)
	if errors.Is(err, ErrSetGone) {
		return nil
	}
	return failed(err, "delete scale set %s", set.Name)
}

// Register makes a runner in the set, and returns its id and its secret configuration.
func (c *Client) Register(ctx context.Context, setID int64, name string) (runnerID int64, config string, err error) {
	type ask struct {
		Name       string `json:"name"`
		WorkFolder string `json:"workFolder"`
	}
	type reply struct {
		Runner           struct{ ID int64 }
		EncodedJITConfig string
	}
	generate := func() (reply, error) {
		return decode[reply](c.call(ctx, http.MethodPost, setPath(setID, "/generatejitconfig"), nil, encode(ask{name, "_work"})))
	}
	made, err := generate()
	// Our names are unique, so this is an earlier try whose reply was lost. No call gives its configuration again.
	if errors.Is(err, errRunnerExists) {
		if err = c.RemoveNamed(ctx, name); err == nil {
			made, err = generate()
		}
	}
	if err == nil && made.EncodedJITConfig == "" {
		err = errors.New("GitHub's reply has no configuration")
	}
	return made.Runner.ID, made.EncodedJITConfig, failed(err, "register runner %s", name)
}

// Remove deletes a runner. GitHub refuses with ErrRunnerBusy once a job is assigned to it.
func (c *Client) Remove(ctx context.Context, runnerID int64) error {
	_, err := c.call(ctx, http.MethodDelete, fmt.Sprintf("%s/%d", runnersPath, runnerID), nil, nil)
	return failed(err, "remove runner %d from its scale set", runnerID)
}

// RemoveNamed deletes the runner of that name, if there is one.
func (c *Client) RemoveNamed(ctx context.Context, name string) error {
	found, err := decode[list[struct {
		ID   int64
		Name string
	}]](c.call(ctx, http.MethodGet, runnersPath, url.Values{"agentName": {name}}, nil))
	for _, r := range found.Value {
		if r.Name == name {
			if err := c.Remove(ctx, r.ID); !errors.Is(err, ErrNoRunner) {
				return err
			}
		}
	}
	return failed(err, "find runner %s", name)
}
