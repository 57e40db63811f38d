package sandbox

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A kind is a type of thing that EC2 describes, and the ways to ask for one.
type kind[T any] struct {
	idParam  string // the parameter that lists ids
	idFilter string // the filter that gives a thing's id
	notFound string // the error for an id that nothing has
	pageSize int    // the most that a reply holds; 0 for no limit
	fields   map[string]func(T) string
	lists    map[string]func(T) []string
	tags     func(T) Tags
}

// filter compiles the call's filters into one test.
func (k kind[T]) filter(f form) (func(T) bool, *awsError) {
	var tests []func(T) bool
	items, values := f.items("Filter", ".Name"), 0
	for _, item := range items {
		patterns := f.list(item + ".Value")
		if values += len(patterns); values > 200 || len(items) > 50 {
			return nil, fail("FilterLimitExceeded", "A single call takes at most 50 filters and 200 filter values")
		}
		if slices.ContainsFunc(patterns, func(p string) bool { return len(p) > 255 }) {
			return nil, fail("FilterLimitExceeded", "The maximum length for a filter value is 255 characters")
		}
		test := k.test(f.get(item+".Name"), anyOf(patterns))
		if test == nil {
			return nil, fail("InvalidParameterValue", "The filter '%s' is invalid", f.get(item+".Name"))
		}
		tests = append(tests, test)
	}
	return func(thing T) bool {
		return !slices.ContainsFunc(tests, func(test func(T) bool) bool { return !test(thing) })
	}, nil
}

func (k kind[T]) test(name string, match func(string) bool) func(T) bool {
	if field := k.fields[name]; field != nil {
		return func(thing T) bool { return match(field(thing)) }
	}
	if list := k.lists[name]; list != nil {
		return func(thing T) bool { return slices.ContainsFunc(list(thing), match) }
	}
	tags := k.tags
	if tags == nil {
		tags = func(T) Tags { return nil }
	}
	if key, ok := strings.CutPrefix(name, "tag:"); ok {
		return func(thing T) bool {
			value, has := tags(thing)[key]
			return has && match(value)
		}
	}
	if name == "tag-key" {
		return func(thing T) bool { return slices.ContainsFunc(slices.Collect(maps.Keys(tags(thing))), match) }
	}
	return nil
}

var wildcardToken = regexp.MustCompile(`(?s)\\.|.`)

// anyOf matches any of the patterns, in which * and ? are wild unless a backslash comes first.
func anyOf(patterns []string) func(string) bool {
	exact := map[string]bool{}
	var wild []string
	for _, pattern := range patterns {
		if !strings.ContainsAny(pattern, `*?\`) {
			exact[pattern] = true
			continue
		}
		wild = append(wild, wildcardToken.ReplaceAllStringFunc(strings.ToValidUTF8(pattern, "?"), func(token string) string {
			if token == "*" || token == "?" {
				return "." + token
			}
			return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
		}))
	}
	if wild == nil {
		return func(value string) bool { return exact[value] }
	}
	re := regexp.MustCompile(`(?s)^(?:` + strings.Join(wild, "|") + `)$`)
	return func(value string) bool { return exact[value] || re.MatchString(value) }
}

// describe writes, as the list named set, the page of things that the call's ids and filters select.
func (k kind[T]) describe(c *awsCall, set string, things []T, write func(T)) *awsError {
	passes, err := k.filter(c.form)
	if err != nil {
		return err
	}
	ids, idOf := c.form.list(k.idParam), k.fields[k.idFilter]
	for _, id := range ids {
		if !slices.ContainsFunc(things, func(thing T) bool { return idOf(thing) == id }) {
			return fail(k.notFound, "The ID '%s' does not exist", id)
		}
	}
	things = slices.DeleteFunc(slices.Clone(things), func(thing T) bool {
		return !passes(thing) || ids != nil && !slices.Contains(ids, idOf(thing))
	})
	from := min(max(c.form.number("NextToken"), 0), len(things))
	things = things[from:]
	size := cmp.Or(c.form.number("MaxResults"), k.pageSize)
	if k.pageSize > 0 && size > k.pageSize {
		return fail("InvalidMaxResults", "Value ( %d ) for parameter maxResults is invalid. Expecting a value less than or equal to %d.", size, k.pageSize)
	}
	if size > 0 && size < len(things) {
		things = things[:size]
		c.out.text("nextToken", strconv.Itoa(from+size))
	}
	each(&c.out, set, things, write)
	return nil
}

func always[T any](value string) func(T) string { return func(T) string { return value } }

func itself(name string) string { return name }
