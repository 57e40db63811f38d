package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// MaxTags is what is left of EC2's 50 after the 22 that runnerctl may write.
	MaxTags = 28
	// MaxTagKeyLength is EC2's limit, in characters.
	MaxTagKeyLength = 128
	// MaxTagValueLength is EC2's limit, in characters.
	MaxTagValueLength = 256
)

// Tag is one of the user's own EC2 tags.
type Tag struct{ Key, Value string }

// Tags reads key=value pairs parted by commas or newlines or in a JSON list, a JSON
// object, or AWS's [{"Key": "k", "Value": "v"}]. The result is sorted by key.
func Tags(s string) ([]Tag, error) {
	s, err := clean(s, MaxBytes)
	if err != nil {
		return nil, err
	}
	read := pairedTags
	if strings.HasPrefix(s, "{") || strings.HasPrefix(s, "[") {
		read = jsonTags
	}
	tags, err := read(s)
	if err != nil {
		return nil, err
	}
	for i, tag := range tags {
		if tags[i], err = checkTag(tag); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(tags, func(a, b Tag) int { return strings.Compare(a.Key, b.Key) })
	tags = slices.Compact(tags)
	for i := 1; i < len(tags); i++ {
		if tags[i].Key == tags[i-1].Key {
			return nil, fmt.Errorf("the key %s has two different values: keep one", quote(tags[i].Key))
		}
	}
	if len(tags) > MaxTags {
		return nil, fmt.Errorf("there are %d tags: the limit is %d, since runnerctl needs the rest of EC2's 50", len(tags), MaxTags)
	}
	return tags, nil
}

func pairedTags(s string) ([]Tag, error) {
	return splitPairs(strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == '\n' }))
}

func splitPairs(pairs []string) ([]Tag, error) {
	var tags []Tag
	for _, pair := range pairs {
		pair = trim(pair)
		if pair == "" {
			continue
		}
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf(`%s has no "=": write key=value, or {"key": "a, b"} for a value with a comma`, quote(pair))
		}
		// The AWS CLI's shorthand, Key=team,Value=ml.
		if last := len(tags) - 1; key == "Value" && last >= 0 && tags[last].Key == "Key" {
			tags[last] = Tag{tags[last].Value, value}
			continue
		}
		tags = append(tags, Tag{key, value})
	}
	return tags, nil
}

func jsonTags(s string) ([]Tag, error) {
	if pairs := []string{}; json.Unmarshal([]byte(s), &pairs) == nil {
		return splitPairs(pairs)
	}
	decoder := json.NewDecoder(strings.NewReader(s))
	decoder.DisallowUnknownFields()
	var (
		object map[string]scalar
		list   []struct{ Key, Value scalar }
		err    error
	)
	if s[0] == '{' {
		err = decoder.Decode(&object)
	} else {
		err = decoder.Decode(&list)
	}
	if err != nil || decoder.InputOffset() < int64(len(s)) {
		return nil, fmt.Errorf(`the JSON is %s: write {"team": "ml"}, [{"Key": "team", "Value": "ml"}] or just team=ml`, jsonFault(s))
	}
	var tags []Tag
	for key, value := range object {
		tags = append(tags, Tag{key, string(value)})
	}
	for _, tag := range list {
		tags = append(tags, Tag{string(tag.Key), string(tag.Value)})
	}
	return tags, nil
}

func jsonFault(s string) string {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(s), new(json.RawMessage))); ok {
		return fmt.Sprintf("broken at byte %d", syntax.Offset)
	}
	return "not in the shape of tags"
}

// scalar is a JSON string, or a number or boolean as it was written: a run's
// id is often put into JSON without quotes.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if strings.ContainsRune(`"{[n`, rune(data[0])) {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

func checkTag(tag Tag) (Tag, error) {
	key, keyErr := Text(tag.Key)
	value, valueErr := Text(tag.Value)
	prefix, _, prefixed := strings.Cut(strings.ToLower(key), ":")
	switch {
	case keyErr != nil:
		return Tag{}, fmt.Errorf("the key %s: %w", quote(tag.Key), keyErr)
	case valueErr != nil:
		return Tag{}, fmt.Errorf("the tag %s: %w", quote(key), valueErr)
	case key == "":
		return Tag{}, errors.New("a tag has no key: write key=value, and see that any variable in it is set")
	case prefixed && (prefix == "aws" || prefix == "runnerctl"):
		return Tag{}, fmt.Errorf("the key %s is reserved: choose one that does not start with %q", quote(key), prefix+":")
	case utf8.RuneCountInString(key) > MaxTagKeyLength:
		return Tag{}, fmt.Errorf("the key %s is too long: EC2's limit is %d characters", quote(key), MaxTagKeyLength)
	case utf8.RuneCountInString(value) > MaxTagValueLength:
		return Tag{}, fmt.Errorf("the value of %s is too long: EC2's limit is %d characters", quote(key), MaxTagValueLength)
	}
	return Tag{key, value}, nil
}
