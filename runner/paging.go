package runner

import (
	"context"
	"errors"
	"net/url"
	"strconv"
)

const pageSize = 100

// Listing is the result of a walk through a paged list.
type Listing[T any] struct {
	Items []T
	// Whole is false where the walk may have missed an item: GitHub pages by
	// number, so a removal meanwhile shifts one out of sight, and it cuts lists
	// of runs off at 1,000. Absence from such a list proves nothing.
	Whole bool
}

type identified interface{ id() int64 }

// page is the body of a list reply, which has one of these names for its items.
type page[T any] struct {
	Total     int `json:"total_count"`
	Runners   []T `json:"runners"`
	Groups    []T `json:"runner_groups"`
	Workflows []T `json:"workflows"`
	Runs      []T `json:"workflow_runs"`
	Jobs      []T `json:"jobs"`
	Repos     []T `json:"repositories"`
}

func (p page[T]) items() []T {
	for _, items := range [][]T{p.Runners, p.Groups, p.Workflows, p.Runs, p.Jobs, p.Repos} {
		if items != nil {
			return items
		}
	}
	return nil
}

func walk[T identified](ctx context.Context, c *Client, what call, path string, query url.Values) (Listing[T], error) {
	if !query.Has("per_page") {
		query.Set("per_page", strconv.Itoa(pageSize))
	}
	var (
		list   = Listing[T]{Whole: true}
		seen   = map[int64]bool{}
		wanted int
	)
	for number, first := 1, true; number != 0; first = false {
		query.Set("page", strconv.Itoa(number))
		body, next, err := get[page[T]](ctx, c, what, path+"?"+query.Encode())
		if err != nil {
			return Listing[T]{}, err
		}
		total, items := body.Total, body.items()
		if items == nil {
			// Read as empty, a proxy's stray reply would make every runner look gone.
			return Listing[T]{}, what.failed(errors.New("the reply holds no list"))
		}
		if !first && total != wanted {
			list.Whole = false
		}
		for _, item := range items {
			if !seen[item.id()] {
				seen[item.id()] = true
				list.Items = append(list.Items, item)
			}
		}
		wanted, number = total, next
	}
	list.Whole = list.Whole && len(list.Items) >= wanted
	return list, nil
}
