package ec2

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// where makes a filter. A filter omits an id that the region lacks,
// whereas a list of ids would fail the whole call.
func where(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

type paginator[Page any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*sdk.Options)) (Page, error)
}

func allPages[Page, Item any](ctx context.Context, pages paginator[Page], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

func convert[From, To any](list []From, f func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, f(item))
	}
	return converted
}
